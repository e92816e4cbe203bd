"""Remove noise from a photograph with no settings."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

import quiverflow as qf

clean = plt.imread(get_sample_data("grace_hopper.jpg", asfileobj=False))
noisy = np.random.default_rng(0).normal(clean, 25).round().clip(0, 255).astype(np.uint8)
result = qf.smooth_patches(noisy)
print(result)

figure, axes = plt.subplots(1, 2, figsize=(7, 3.7), layout="constrained")
for panel, title, image in zip(axes, ["noisy", "smooth_patches"], [noisy, result.image], strict=True):
    psnr = 10 * np.log10(255**2 / np.mean((image - clean.astype(float)) ** 2))
    panel.imshow(image[40:340, 110:410], interpolation="nearest")
    panel.set(title=f"{title}: {psnr:.1f} dB", xticks=[], yticks=[])
figure.savefig("denoise_photo.png", dpi=90)
