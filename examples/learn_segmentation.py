"""Train a small segmentation network alone, with convolutions as its head, and with an assignment flow as its head.

Both heads see the same logits and image, and have the same number of parameters. All models start from the same
network and get the same batches. Run: python examples/learn_segmentation.py [--seeds 5] [--steps 800] [--picture FILE]
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import quiverflow as qf

CLASSES, SIZE, BATCH = 5, 48, 4


def scenes(count, seed):
    """Overlapping ellipses under noise. An object's hue hints at its class, and its brightness is random."""
    rng = np.random.default_rng(seed)
    places = np.indices((SIZE, SIZE)).transpose(1, 2, 0)
    images, labels = np.zeros((count, SIZE, SIZE, 3)), np.zeros((count, SIZE, SIZE), int)
    for image, label in zip(images, labels, strict=True):
        for layer in range(9):
            rotation = np.linalg.qr(rng.normal(size=(2, 2))).Q
            distances = np.linalg.norm((places - rng.uniform(0, SIZE, 2)) @ rotation / rng.uniform(4, 18, 2), axis=-1)
            inside, kind = (distances < 1) | (layer == 0), rng.integers(CLASSES)
            hue = 2 * np.pi * ((kind + rng.uniform(-0.2, 0.2)) / CLASSES + np.arange(3) / 3)
            image[inside], label[inside] = 0.25 * np.cos(hue) + rng.uniform(-1.5, 1.5), kind
    images += rng.normal(0, 0.5, images.shape)
    return torch.tensor(images, dtype=torch.float32).permute(0, 3, 1, 2).contiguous(), torch.tensor(labels)


def backbone():
    """Logits at half the image's resolution, as segmentation networks usually give them."""
    layers = [nn.Conv2d(3, 16, 4, stride=2, padding=1), nn.ReLU()]
    for _ in range(2):
        layers += [nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(16, CLASSES, 1))


def size_of(module):
    return sum(parameter.numel() for parameter in module.parameters())


class NoHead(nn.Module):
    def forward(self, logits, image):
        return functional.interpolate(logits, image.shape[2:], mode="bilinear")


class ConvolutionHead(NoHead):
    """A correction by two convolutions, which starts at zero and is just wide enough to match the flow's size."""

    def __init__(self):
        super().__init__()
        size = size_of(qf.nn.AssignmentFlow(CLASSES))
        width = -(-(size - CLASSES) // (9 * (2 * CLASSES + 3) + 1))
        first, second = nn.Conv2d(CLASSES + 3, width, 3, padding=1), nn.Conv2d(width, CLASSES, 3, padding=1)
        nn.init.zeros_(second.weight)
        self.layers = nn.Sequential(first, nn.ReLU(), second)

    def forward(self, logits, image):
        logits = super().forward(logits, image)
        return logits + self.layers(torch.cat([logits, image], 1))


# Each learning rate is the best of 0.01, 0.02 and 0.04 on `scenes(40, seed=2)`, which the results do not use.
HEADS = {
    "no head": (NoHead, 0.02),
    "convolutions": (ConvolutionHead, 0.01),
    "AssignmentFlow": (lambda: qf.nn.AssignmentFlow(CLASSES), 0.04),
}


def train(make_head, rate, seed, steps, images, labels):
    torch.manual_seed(seed)
    network, batches = backbone(), torch.randint(len(images), (steps, BATCH))
    head = make_head()
    parameters = [*network.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(parameters)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for batch in batches:
        optimizer.zero_grad()
        functional.cross_entropy(head(network(images[batch]), images[batch]), labels[batch]).backward()
        nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        schedule.step()
    return network, head


def draw(path, images, labels, predictions):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.9), layout="constrained")
    for scene, row in enumerate(figure.subplots(2, 5)):
        row[0].imshow((0.5 + images[scene].permute(1, 2, 0) / 4).clamp(0, 1))
        for axis, maps in zip(row[1:], [labels, *predictions.values()], strict=True):
            axis.imshow(maps[scene], cmap="tab10", vmin=0, vmax=10, interpolation="nearest")
        for axis, title in zip(row, ["image", "truth", *predictions], strict=True):
            axis.set(title="" if scene else title, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--picture", help="where to draw the first two held-out scenes")
    options = parser.parse_args()
    torch.set_num_threads(1)  # The batches are too small to share out.
    training, (images, labels), predictions = scenes(400, seed=0), scenes(100, seed=1), {}
    print(f"{'':15} parameters  held-out error  log loss  seconds  error by seed")
    for name, (make_head, rate) in HEADS.items():
        errors, losses, start = [], [], time.process_time()
        for seed in range(options.seeds):
            network, head = train(make_head, rate, seed, options.steps, *training)
            with torch.no_grad():
                logits = head(network(images), images)
            predictions.setdefault(name, logits.argmax(1))
            errors.append(100 * (logits.argmax(1) != labels).float().mean().item())
            losses.append(functional.cross_entropy(logits, labels).item())
        print(
            f"{name:15} {size_of(network) + size_of(head):10} {np.mean(errors):7.2f}% ± {np.std(errors):.2f}",
            f"{np.mean(losses):9.3f} {time.process_time() - start:8.0f} ",
            *(f"{error:.2f}" for error in errors),
            flush=True,
        )
    if options.picture:
        draw(options.picture, images, labels, predictions)


if __name__ == "__main__":
    main()
