"""Draw docs/images/accuracy-labels.png and accuracy-fields.jpg, from seed 1 of a few cases."""

from pathlib import Path

import cases
import matplotlib.pyplot as plt
import numpy as np
import peers
import suite

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def show(ax, case, answer, title):
    if isinstance(case, cases.Labelling):
        ax.imshow(np.ma.masked_where(case.truth < 0, answer), cmap="tab20", vmin=0, vmax=19, interpolation="nearest")
    elif case.kind == "directions":
        ax.imshow(cases.unit(answer) / 2.01 + 0.5, interpolation="nearest")
    else:
        angles = np.arctan2(answer[..., 1], answer[..., 0]) % np.pi
        ax.imshow(angles, cmap="twilight", vmin=0, vmax=np.pi, interpolation="nearest")
    unit = "%" if isinstance(case, cases.Labelling) else "°"
    ax.set_title(title if answer is case.truth else f"{title}: {case.error(answer):.1f}{unit}", fontsize=10)
    ax.set_axis_off()


def draw(names, path):
    figure, rows = plt.subplots(len(names), 4, figsize=(9.2, 2.5 * len(names)), layout="constrained")
    for name, axes in zip(names, rows, strict=True):
        case, (peer, _, settings) = suite.MAIN[name](1), suite.best_peer(name)
        runs = peers.peers_for(case)
        answers = {
            "input": runs["input"][0](case),
            f"tuned {peer}": runs[peer][0](case, *settings),
            "quiverflow": suite.answer(suite.solve(case)),
            f"truth of {name}": case.truth,
        }
        for ax, (title, answer) in zip(axes, answers.items(), strict=True):
            show(ax, case, answer, title)
    figure.savefig(path, dpi=90, pil_kwargs={"quality": 90})


if __name__ == "__main__":
    draw(["mosaic", "coarse_network", "pines"], IMAGES / "accuracy-labels.png")
    draw(["facets", "waves", "stripes"], IMAGES / "accuracy-fields.jpg")
