"""Figure 4 of Schwarz et al. (2023): each patch of a photograph is reduced to one wave of the Fourier frame."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

import quiverflow as qf
from quiverflow import encodings

image = plt.imread(get_sample_data("grace_hopper.jpg", asfileobj=False)).mean(-1)[:512] / 255

panels = {"(a) photograph": image}
for letter, size in ("b", 8), ("c", 4):
    patches = encodings.split_patches(image, size)
    units = encodings.standardize_patches(patches)
    frame = encodings.Frame.fourier((size, size))
    # All the costs are diagonal in this frame, so the flow on the simplex does the work of the flow of matrices.
    result = qf.flow(frame.label_costs(units), encodings.patch_graph(units, neighbors=8, tau=1))
    waves = frame.decode_labels(result.state, units)
    decoded = encodings.join_patches(encodings.fit_patches(waves, patches), image.shape)
    panels[f"({letter}) {size}×{size} patches"] = decoded
    errors = np.mean((decoded - image) ** 2), patches.var(-1).mean()
    psnr, means_only = -10 * np.log10(errors)
    print(
        f"Figure 4, {size}×{size}: pure at time {result.time:.0f}; PSNR {psnr:.1f} dB, "
        f"against {means_only:.1f} dB for the patches' means alone"
    )

figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for panel, (title, picture) in zip(axes, panels.items(), strict=True):
    panel.imshow(picture, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("figure_4.png", dpi=90)
