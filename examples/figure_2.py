"""Figure 2 of Schwarz et al. (2023): patches of random orientation fall into regions, and keep their structure."""

import matplotlib.pyplot as plt
import numpy as np
from oriented_patches import degrees_between, orientation, show_angles, show_patches, stripes

import quiverflow as qf
from quiverflow.encodings import rank_one_costs, rank_one_vectors

angles = np.random.default_rng(0).uniform(0, np.pi, (16, 16))
patches = stripes(angles)

result = qf.flow(rank_one_costs(patches), qf.grid_graph(angles.shape))
smoothed = rank_one_vectors(result.state, patches)

found = orientation(smoothed)
before, after = (degrees_between(field[1:], field[:-1]) for field in (angles, found))
nearest, own = (abs(np.vecdot(smoothed, other)).mean() for other in (stripes(found), patches))
print(
    f"Figure 2: pure at time {result.time:.0f}; neighbours differ by {before:.1f}° before and {after:.1f}° after; "
    f"correlation {nearest:.2f} with the nearest stripes, and {own:.2f} with its own input"
)

figure, axes = plt.subplots(1, 5, figsize=(12, 3), width_ratios=[2, 2, 2, 2, 1], layout="constrained")
show_patches(axes[0], patches, "random patches")
show_angles(axes[1], angles, "their orientation")
show_patches(axes[2], smoothed, "pure states")
show_angles(axes[3], found, "their orientation")
y, x = np.mgrid[1:-1:128j, -1:1:128j]
show_angles(axes[4], np.ma.masked_where(np.hypot(y, x) > 1, np.arctan2(y, x)), "colour code")
axes[4].set_axis_off()
figure.savefig("figure_2.png", dpi=90)
