"""`smooth_patches` with no settings, against total variation and non-local means, each tuned on the clean image.

taskset -c 0 python benchmarks/patches.py [accuracy] [speed]
"""

import sys
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize_scalar
from skimage import data
from skimage.restoration import denoise_nl_means, denoise_tv_chambolle
from timing import seconds

import quiverflow as qf

IMAGES = ["camera", "moon", "cell", "page", "grass", "astronaut", "immunohistochemistry", "hubble_deep_field"]
NOISES = {
    "Gaussian 10/255": lambda clean, rng: rng.normal(clean, 10 / 255),
    "Gaussian 25/255": lambda clean, rng: rng.normal(clean, 25 / 255),
    "Gaussian 50/255": lambda clean, rng: rng.normal(clean, 50 / 255),
    "Gaussian 25/255, clipped": lambda clean, rng: rng.normal(clean, 25 / 255).clip(0, 1),
    "Poisson, 50 at white": lambda clean, rng: rng.poisson(50 * clean) / 50,
    "blurred Gaussian": lambda clean, rng: clean + gaussian_filter(rng.normal(0, 0.15, clean.shape), 0.6, axes=(0, 1)),
}
PEERS = {
    "total variation": lambda image, noise, factor: denoise_tv_chambolle(image, factor * noise, **channels(image)),
    "non-local means": lambda image, noise, factor: denoise_nl_means(
        image, 5, 6, factor * noise, sigma=noise, **channels(image)
    ),
}


def channels(image):
    return {"channel_axis": -1 if image.ndim == 3 else None}


def psnr(image, clean):
    return -10 * np.log10(np.mean((image - clean) ** 2))


def tuned(peer, noisy, clean):
    """The peer's best PSNR, knowing the true noise and searching its one factor against the clean image."""
    noise = (noisy - clean).std()
    search = {"bounds": (-2.5, 2), "method": "bounded", "options": {"xatol": 0.15}}
    return -minimize_scalar(lambda power: -psnr(peer(noisy, noise, np.exp(power)), clean), **search).fun


def accuracy():
    rng = np.random.default_rng(0)
    print(f"Mean PSNR in dB: ours, {', '.join(PEERS)}; then our margin on the better peer for {', '.join(IMAGES)}")
    for name, corrupt in NOISES.items():
        scores = []
        for image in (getattr(data, name)() for name in IMAGES):
            top, left = (max(0, length // 2 - 96) for length in image.shape[:2])
            clean = image[top : top + 192, left : left + 192] / 255
            noisy = corrupt(clean, rng).astype(np.float32)
            ours = psnr(qf.smooth_patches(noisy).image, clean)
            scores.append([ours, *(tuned(peer, noisy, clean) for peer in PEERS.values())])
        margins = [ours - max(others) for ours, *others in scores]
        print(f"{name:26}", np.mean(scores, 0).round(2), np.round(margins, 1), flush=True)


def speed():
    print(f"Milliseconds: ours, {', '.join(PEERS)}")
    for clean in data.camera()[::4, ::4], data.camera(), data.astronaut(), np.tile(data.camera(), (2, 3)):
        noisy = np.random.default_rng(0).normal(clean / 255, 0.1).astype(np.float32)
        calls = partial(qf.smooth_patches, noisy), *(partial(peer, noisy, 0.1, 0.8) for peer in PEERS.values())
        times = [seconds(call, 5) for call in calls]
        print(f"{noisy.shape!s:16}", np.round(1000 * np.array(times), 1), flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[part]()
