"""Figure 3 of Schwarz et al. (2023): a common pattern is separated from the random ones that it was mixed with."""

import matplotlib.pyplot as plt
import numpy as np
from oriented_patches import degrees_between, orientation, show_angles, show_patches, stripes

import quiverflow as qf
from quiverflow.encodings import rank_one_costs, rank_one_vectors, standardize_patches

angles = np.random.default_rng(0).uniform(0, np.pi, (16, 16))
truth = np.full(angles.shape, np.radians(30))
mixed = standardize_patches(stripes(angles) + stripes(truth))

result = qf.flow(rank_one_costs(mixed), qf.grid_graph(angles.shape))
smoothed = rank_one_vectors(result.state, mixed)

before, after = (degrees_between(orientation(patches), truth) for patches in (mixed, smoothed))
print(f"Figure 3: pure at time {result.time:.0f}; mean orientation error from {before:.1f}° to {after:.1f}°")

panels = {"(a) random": stripes(angles), "(b) common": stripes(truth), "(c) their mean": mixed, "(d) flow": smoothed}
figure, axes = plt.subplots(2, 4, figsize=(10, 5.3), layout="constrained")
for (top, bottom), (title, patches) in zip(axes.T, panels.items(), strict=True):
    show_patches(top, patches, title)
    show_angles(bottom, orientation(patches), "")
figure.savefig("figure_3.png", dpi=90)
