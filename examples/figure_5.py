"""Figure 5 of Schwarz et al. (2023): separable states of neighbouring pairs become entangled on the line graph."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import quiverflow as qf
from quiverflow.encodings import bloch_states, bloch_vectors, entanglement, product_states, reduced_states

SIDE = 32


def square_grid(side):
    """The grid that joins each vertex to four others, and the place of each vertex."""
    places = np.indices((side, side)).reshape(2, -1).T
    return qf.Graph.from_scipy(abs(places[:, None] - places).sum(-1) == 1, shape=(side, side)), places[:, ::-1]


def draw(axes, graph, places, title):
    axes.add_collection(LineCollection(places[graph.pairs], colors="gray", zorder=0))
    axes.scatter(*places.T, c="black", s=20)
    axes.set(title=title, aspect="equal", xticks=[], yticks=[])


grid, places = square_grid(SIDE)
vectors = np.random.default_rng(0).normal(size=(SIDE, SIDE, 3))
vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
products = product_states(bloch_states(vectors), grid)

result = qf.flow(-products, grid.line_graph())

before, after = (np.linalg.norm(bloch_vectors(reduced_states(states)), axis=-1) for states in (products, result.state))
bits = entanglement(result.state) / np.log(2)
print(
    f"Figure 5: pure at time {result.time:.0f}; {(after < 0.95).mean():.0%} of reduced Bloch vectors are shorter than "
    f"0.95 and {(after < 0.99).mean():.0%} than 0.99; mean entanglement {bits.mean():.2f} bits"
)

figure, axes = plt.subplots(3, 3, figsize=(9, 8.4), layout="constrained")
small, corners = square_grid(5)
draw(axes[0, 0], small, corners, "(a) grid")
axes[0, 1].imshow((vectors + 1) / 2, interpolation="nearest")
axes[0, 1].set(title="(b) Bloch vectors", xticks=[], yticks=[])
draw(axes[0, 2], small.line_graph(), corners[small.pairs].mean(1), "(c) line graph")
histograms = {"(d) at the start": before, "(e) pure, first end": after[:, 0], "(f) pure, second end": after[:, 1]}
for panel, (title, lengths) in zip(axes[1], histograms.items(), strict=True):
    panel.hist(lengths.clip(0, 1).ravel(), bins=50, range=(0, 1), log=True)
    panel.set(title=title, xlabel="length of the reduced Bloch vector")
maps = {"(g) entanglement, 0 to 1 bit": bits} | {
    f"({letter}) shorter than {limit}": after.min(-1) < limit for letter, limit in (("h", 0.95), ("i", 0.99))
}
for panel, (title, values) in zip(axes[2], maps.items(), strict=True):
    panel.scatter(*places[grid.pairs].mean(1).T, c=values, cmap="coolwarm", vmin=0, vmax=1, s=16, linewidths=0)
    panel.set(title=title, aspect="equal", xticks=[], yticks=[], ylim=(SIDE, -1), xlim=(-1, SIDE))
figure.savefig("figure_5.png", dpi=90)
