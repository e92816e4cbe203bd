"""Scenes on graphs: points in a space of features, and scattered or regular samples of the scenes on grids."""

import numpy as np
from fields import field
from labellings import calibrated, labelling, nearest_mean, one_hot
from scipy.spatial import Delaunay
from shapes import Canvas

import quiverflow as qf
from quiverflow.tasks.automatic import Sample


def neighbours(canvas, points):
    return qf.knn_graph(
        points, canvas.pick({7: 6, 5: 1, 10: 1.5, 15: 1}), weights="gaussian" if canvas.chance(0.8) else "uniform"
    )


def clusters(canvas):
    """Points on curved sheets, a few to a class, which touch or overlap to a random degree."""
    classes, dimensions = canvas.pick({2: 2, 3: 2, 5: 2, 8: 2, 12: 1.5}), canvas.pick({2: 0.6, 4: 1, 10: 2, 24: 4})
    odds = canvas.rng.dirichlet(np.full(classes, 3.0 if canvas.chance(0.45) else 100.0))
    sizes, parts = (8 + odds * canvas.scale(150, 1500) + 10 * canvas.chance(0.5)).astype(int), []
    apart, styles, blur = (
        canvas.scale(0.45, 1.5) * (1 + 2 / dimensions),
        canvas.uniform(0, 0.9),
        canvas.scale(0.15, 0.9),
    )
    shared = canvas.normal(3, dimensions) * canvas.uniform(0, 0.4)
    for size in sizes:
        centre, count = apart * canvas.normal(dimensions), canvas.rng.integers(1, 4)
        for members in canvas.rng.multinomial(size, canvas.rng.dirichlet(np.full(count, 2.0))):
            rank = canvas.rng.integers(1, 6)
            latent = canvas.normal(members, rank)
            bends = np.sin(latent @ canvas.normal(rank, 4) / rank**0.5 + 3 * canvas.normal(4))
            sheet = latent @ canvas.normal(rank, dimensions) * 0.6 / rank**0.5 + 0.4 * bends @ canvas.normal(
                4, dimensions
            )
            noise = blur * canvas.normal(members, dimensions) * np.exp(0.3 * canvas.normal(members, 1))
            parts.append(
                centre
                + styles * (count > 1) * canvas.normal(dimensions)
                + sheet
                + noise
                + canvas.normal(members, 3) @ shared
            )
    return np.concatenate(parts), np.arange(classes).repeat(sizes), classes


def few_shot_scores(canvas, points, truth, classes):
    """Scores of the nearest mean or of ridge regression, from a few examples of each class."""
    shots = canvas.pick({1: 1, 2: 2, 3: 3, 5: 2, 15: 1.5})
    seen = np.concatenate([canvas.rng.choice(np.flatnonzero(truth == label), shots) for label in range(classes)])
    points = points - points[seen].mean(0)
    if canvas.chance(0.4):
        return nearest_mean(points.T, points[seen].reshape(classes, shots, -1).mean(1).T)
    gram = points[seen] @ points[seen].T
    ridge = canvas.scale(0.1, 2) * gram.diagonal().mean() * np.eye(len(seen))
    return one_hot(truth[seen], classes) @ np.linalg.solve(gram + ridge, points[seen]) @ points.T


def cloud(canvas):
    points, truth, classes = clusters(canvas)
    clean, kind = (
        one_hot(truth, classes),
        canvas.pick({"few": 7, "noisy": 1.2, "flipped": 0.7, "clean": 0.5, "seeds": 0.6}),
    )
    scores = (
        few_shot_scores(canvas, points, truth, classes)
        if kind == "few"
        else clean + canvas.scale(0.3, 1.5) * canvas.normal(*clean.shape)
    )
    logits = calibrated(scores.astype("f4"), truth) * canvas.scale(0.6, 2.5)
    if kind not in ("few", "noisy") or canvas.chance(0.1):
        labels = truth if kind in ("clean", "seeds") else logits.argmax(0)
        logits = np.where(one_hot(labels, classes) > 0, 0, -np.inf)
    if kind == "seeds":
        logits[:, canvas.rng.random(len(truth)) > canvas.scale(0.02, 0.4)] = 0
    return Sample(logits.T.astype("f4")), truth[:, None], neighbours(canvas, points)


def sampled(canvas, kind):
    values, truth, guide = (labelling if kind == "labels" else field)(canvas)
    shape = canvas.pick({"scattered": 4, "mesh": 3 * (canvas.axes == 2), "lattice": 2})
    if shape == "lattice":
        sides = (40, 40) if canvas.axes == 2 else (11, 11, 11)
        kept = np.ravel_multi_index(np.indices(sides).reshape(canvas.axes, -1), canvas.shape)
        graph = qf.Graph.from_scipy(qf.grid_graph(sides).to_scipy())
    else:
        kept = np.sort(canvas.rng.choice(np.prod(canvas.shape), int(canvas.scale(500, 2000)), replace=False))
        points = canvas.points.reshape(canvas.axes, -1).T[kept] + 0.2 * canvas.normal(len(kept), canvas.axes)
        graph = qf.Graph.from_mesh(Delaunay(points).simplices) if shape == "mesh" else neighbours(canvas, points)
    values, truth, guide = (
        None if each is None else each.reshape(-1, np.prod(canvas.shape)).T[kept] for each in (values, truth, guide)
    )
    if canvas.chance(0.05):
        values[canvas.gaps().reshape(-1)[kept]] = 0
    return Sample(values, guide if canvas.chance(0.5) else None), truth, graph


def draw_on_graph(rng, kind):
    """A noisy sample, its truth, and its graph."""
    shape = (48, 48) if rng.random() < 0.85 else (16, 16, 16)
    canvas = Canvas(rng, shape, (1.0,) * len(shape))
    return cloud(canvas) if kind == "labels" and canvas.chance(0.65) else sampled(canvas, kind)
