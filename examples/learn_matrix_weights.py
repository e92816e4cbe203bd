"""Learn the weights of a matrix flow for one kind of noise, and hand the trained head to `qf.smooth_axes`.

The data are axes in space, piecewise smooth, under noise that is smeared along each row as a scanner's often is.
Run: python examples/learn_matrix_weights.py [--steps 300]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, uniform_filter1d

import quiverflow as qf

SIZE, BATCH = 48, 4


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def fields(count, seed):
    """Noisy axes with random signs, and the true ones, which bend gently within each of six cells."""
    rng = np.random.default_rng(seed)
    shape, places = (count, SIZE, SIZE, 3), np.indices((SIZE, SIZE)).transpose(1, 2, 0)[:, :, None]
    cells = np.linalg.norm(places - rng.uniform(0, SIZE, (count, 1, 1, 6, 2)), axis=-1).argmin(-1)
    bends = 8 * gaussian_filter(rng.normal(size=shape), 8, axes=(1, 2), mode="wrap")
    truth = unit(unit(rng.normal(size=(count, 6, 3)))[np.arange(count)[:, None, None], cells] + bends)
    noise = 0.25 * rng.normal(size=shape) + uniform_filter1d(rng.normal(size=shape), 9, axis=2)
    return (unit(truth + noise) * rng.choice([-1, 1], (*shape[:-1], 1))).astype(np.float32), truth.astype(np.float32)


def outer(axes):
    return torch.from_numpy(axes[..., :, None] * axes[..., None, :])


def degrees(axes, truth):
    return np.degrees(np.arccos(abs((axes * truth).sum(-1)).clip(0, 1))).mean()


def train(head, parameters, steps, noisy, truth):
    """Lower the mean distance from each state to the pure state of the true axis."""
    optimizer = torch.optim.Adam(parameters)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=steps)
    for batch in torch.randint(len(noisy), (steps, BATCH), generator=torch.Generator().manual_seed(0)):
        head.zero_grad()
        torch.linalg.matrix_norm(head(noisy[batch]) - truth[batch]).mean().backward()
        optimizer.step()
        schedule.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The batches are too small to share out.
    training, (noisy, truth) = [outer(axes) for axes in fields(200, seed=0)], fields(40, seed=1)
    print("mean angle to the truth, on held-out fields")
    print(f"{'input':32}{degrees(noisy, truth):6.2f}°")
    print(f"{'smooth_axes with no model':32}{degrees(qf.smooth_axes(noisy, batch_axis=0).vectors, truth):6.2f}°")

    uniform, stencil, predicted = (
        qf.nn.MatrixFlow(3, radius=2, weights=w) for w in ("stencil", "stencil", "predicted")
    )
    for name, head, parameters in [
        ("uniform weights, learned time", uniform, [uniform.log_step, uniform.log_scale]),
        ("learned stencil", stencil, stencil.parameters()),
        ("predicted weights", predicted, predicted.parameters()),
    ]:
        train(head, parameters, steps, *training)
        with tempfile.TemporaryDirectory() as folder:
            head.save(Path(folder, "head.safetensors"))
            model = qf.nn.MatrixFlow.load(Path(folder, "head.safetensors"))
        print(f"{name:32}{degrees(qf.smooth_axes(noisy, batch_axis=0, model=model).vectors, truth):6.2f}°", flush=True)
    print("the learned stencil, in percent")
    print((100 * stencil.log_stencil.softmax(1)).reshape(5, 5).numpy(force=True).round(1))


if __name__ == "__main__":
    main()
