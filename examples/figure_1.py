"""Figure 1 of Schwarz et al. (2023): colours as Bloch vectors, labelled with uniform weights and no prototypes."""

import matplotlib.pyplot as plt
import numpy as np

import quiverflow as qf
from quiverflow.encodings import bloch_states, bloch_vectors

SIDE, NOISE = 192, 0.3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def degrees(first, second):
    return np.degrees(np.arccos(np.vecdot(first, second).clip(-1, 1)))


golden = (1 + np.sqrt(5)) / 2
orthant = unit(np.array([np.roll([4 - k, k, 0], turn) for turn in range(3) for k in range(4)]))
icosahedron = unit(np.array([np.roll([0, a, b * golden], k) for k in range(3) for a in (1, -1) for b in (1, -1)]))

# Wedges that narrow towards the centre, so that the image has structure at every scale.
y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
wedges = np.floor(np.arctan2(y, x) / (2 * np.pi) * 24).astype(int) * 5 % 12
noise = NOISE * np.random.default_rng(0).normal(size=(SIDE, SIDE, 3))

shares = {}
figure = plt.figure(figsize=(10, 5.3), layout="constrained")
for row, (name, palette, offset) in enumerate([("orthant", orthant, 0), ("icosahedron", icosahedron, 1)]):
    clean = palette[wedges]
    noisy = unit(clean + noise)
    # A unit vector is pure and could not move. The paper stops when every length is 0.999, which is this purity.
    result = qf.flow(
        initial=bloch_states(0.9 * noisy), graph=qf.grid_graph(wedges.shape), stop="paper", tolerance=(1 - 0.999**2) / 2
    )
    found = unit(bloch_vectors(result.state))
    shares[name] = ((found @ palette.T).argmax(-1) == wedges).mean()
    print(
        f"Figure 1, {name}: pure at time {result.time:.0f}; median error from {np.median(degrees(noisy, clean)):.1f}° "
        f"to {np.median(degrees(found, clean)):.1f}°; {shares[name]:.1%} nearest to their true colour"
    )

    colours = [((vectors + offset) / (1 + offset)).clip(0, 1) for vectors in (palette, clean, noisy, found)]
    letters = "abcdefgh"[4 * row :]
    ball = figure.add_subplot(2, 4, 4 * row + 1, projection="3d", title=f"({letters[0]}) {name}")
    ball.quiver(*np.zeros((3, 12)), *palette.T, colors=colours[0], arrow_length_ratio=0)
    ball.scatter(*palette.T, c=colours[0], s=60, depthshade=False)
    ball.set(xticks=[], yticks=[], zticks=[], aspect="equal")
    ball.view_init(25, 15)
    for column, title in enumerate(["clean", "noisy", "pure states"], 1):
        axes = figure.add_subplot(2, 4, 4 * row + column + 1, title=f"({letters[column]}) {title}")
        axes.imshow(colours[column], interpolation="nearest")
        axes.set_axis_off()
figure.savefig("figure_1.png", dpi=90)
