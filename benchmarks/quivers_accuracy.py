"""Quiver networks beside plain ones on scikit-learn's real data sets, and under strain. About 15 minutes of one core.

    python benchmarks/quivers_accuracy.py [adam] [kahler] [strain] [bases]

Every model gets the same treatment. Its settings are chosen from a grid on splits of their own (seed 100), by squared
error, and it is then scored on five other seeds. Within a seed, all geometries share their splits, first weights and
batches, so the standard error is that of the paired difference from the plain network. The plain network is the
Euclidean geometry, which equals a stack of linear layers to rounding.
"""

import math
import sys
import warnings
from functools import cache, partial

import numpy as np
import torch
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, ParameterGrid, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quiverflow as qf

SEEDS, TUNING_SEED = range(5), 100
RATES = {"adam": [0.003, 0.01, 0.03], "kahler": [0.05, 0.2]}
GEOMETRIES = {"plain": "euclidean", "compact": "compact", "hyperbolic": "hyperbolic", "learned": "learned"}
# How the digits are split, and how the grid differs from the usual one.
STRAINS = {
    "50 samples": ({"samples": 50}, {"penalty": [0.1, 1, 3]}),
    "40% of labels wrong": (
        {"samples": 900, "noise": 0.4},
        {"penalty": [3, 10, 20, 40], "learning_rate": [0.001, 0.003, 0.01]},
    ),
    "24 layers": ({"samples": 900}, {"hidden_layer_sizes": [(64,) * 24], "learning_rate": [0.001, 0.003]}),
    "Adam at rate 0.1": ({"samples": 900}, {"learning_rate": [0.1]}),
    "Riemannian steps at rate 1": ({"samples": 900}, {"learning_rate": [1], "solver": ["kahler"]}),
}


@cache
def load(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return X.astype(np.float32), y


def halves(name, seed):
    """Two-fold cross-validation, so that each seed tests every sample once."""
    X, y = load(name)
    return [(X[a], X[b], y[a], y[b]) for a, b in KFold(2, shuffle=True, random_state=seed).split(X)]


def digits(seed, samples, noise=0.0):
    X, y = load("digits")
    X, X_test, y, y_test = train_test_split(X, y, train_size=samples, stratify=y, random_state=seed)
    rng = np.random.default_rng(seed)
    return [(X, X_test, np.where(rng.random(samples) < noise, (y + rng.integers(1, 10, samples)) % 10, y), y_test)]


def perceptron(name, hidden_layer_sizes, learning_rate, random_state):
    """Scikit-learn's own network with as many steps and a like penalty, as a check on our plain one."""
    samples = len(load(name)[1]) // 2
    batch, epochs = min(128, samples), math.ceil(400 / math.ceil(samples / 128))
    kind, penalty = (MLPRegressor, 12) if name == "diabetes" else (MLPClassifier, 0.5)
    model = kind(hidden_layer_sizes=hidden_layer_sizes, learning_rate_init=learning_rate, random_state=random_state)
    model.set_params(alpha=penalty * batch / samples, batch_size=batch, max_iter=epochs, n_iter_no_change=epochs)
    model = make_pipeline(StandardScaler(), model)
    return TransformedTargetRegressor(model, transformer=StandardScaler()) if name == "diabetes" else model


def evaluate(make, splits, seed, settings):
    """The score in points (accuracy or R²), and the squared error that tuning goes by."""
    results = []
    for X, X_test, y, y_test in splits(seed):
        model = make(random_state=seed, **settings).fit(X, y)
        if is_classifier(model):
            errors = model.predict_proba(X_test) - (y_test[:, None] == model.classes_)
        else:
            errors = model.predict(X_test) - y_test
        results.append((100 * model.score(X_test, y_test), np.mean(errors**2)))
    return np.mean(results, axis=0)


def tuned_scores(make, splits, grid):
    best, *others = ParameterGrid(grid)
    if others:
        best = min([best, *others], key=lambda settings: evaluate(make, splits, TUNING_SEED, settings)[1])
    return np.array([evaluate(make, splits, seed, best)[0] for seed in SEEDS])


def report(title, scores):
    cells = [f"plain {scores['plain'].mean():.1f}"]
    for name, values in scores.items():
        if name != "plain":
            gaps = values - scores["plain"]
            cells.append(f"{name} {gaps.mean():+.1f} ± {gaps.std(ddof=1) / math.sqrt(len(gaps)):.1f}")
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def data_sets(solver):
    for name in ["digits", "breast_cancer", "wine", "iris", "diabetes"]:
        kind = qf.QuiverRegressor if name == "diabetes" else qf.QuiverClassifier
        models = {label: partial(kind, geometry=geometry, solver=solver) for label, geometry in GEOMETRIES.items()}
        if solver == "adam":
            models["scikit-learn"] = partial(perceptron, name)
        for depth in (1, 6):
            grid, splits = (
                {"learning_rate": RATES[solver], "hidden_layer_sizes": [(64,) * depth]},
                partial(halves, name),
            )
            report(f"{name} | {depth}", {label: tuned_scores(make, splits, grid) for label, make in models.items()})


def strain():
    models = {label: partial(qf.QuiverClassifier, geometry=geometry) for label, geometry in GEOMETRIES.items()}
    models["compact, gain 4"] = partial(qf.QuiverClassifier, gain=4)
    usual = {"hidden_layer_sizes": [(64,) * 6], "learning_rate": [0.003, 0.01]}
    for title, (split, grid) in STRAINS.items():
        splits = partial(digits, **split)
        report(title, {label: tuned_scores(make, splits, usual | grid) for label, make in models.items()})


def rescaled_score(seed, spread, geometry, solver, rate):
    """Train from one function, written in a basis whose vectors are scaled by up to `spread` either way."""
    torch.manual_seed(seed)
    quiver, rng = qf.quivers.Quiver.chain(3), np.random.default_rng(seed)
    point = qf.nn.QuiverNetwork(quiver, [64, 64, 64, 10], geometry="euclidean", gain=14).representation()
    moved = point.change_basis({v: np.diag(spread ** rng.uniform(-1, 1, 64)).astype(np.float32) for v in (1, 2)})
    if geometry == "euclidean":
        # A plain network has no ε to record the basis. It keeps the arrows, which with ReLU give the same function.
        moved = qf.quivers.Representation(quiver, moved.arrows, point.framings)
    network = qf.nn.QuiverNetwork.from_representation(moved, geometry=geometry, gain=14)
    optimizer = solver(network.parameters(), rate)
    X, X_test, y, y_test = map(torch.tensor, digits(seed, 900)[0])
    for batch in torch.randint(len(X), (300, 128)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(X[batch] / 16), y[batch]).backward()
        optimizer.step()
    return 100 * (network(X_test / 16).argmax(1) == y_test).float().mean().item()


def bases():
    models = {
        "plain": ("euclidean", torch.optim.Adam, [1e-4, 1e-3, 1e-2]),
        "plain, SGD": ("euclidean", qf.nn.KahlerSGD, [1e-5, 1e-3, 0.1]),
        "compact, KahlerSGD": ("compact", qf.nn.KahlerSGD, [1e-5, 1e-3, 0.1]),
    }
    for spread in (1, 10, 1000):
        scores = {}
        for label, (geometry, solver, rates) in models.items():
            score = partial(rescaled_score, spread=spread, geometry=geometry, solver=solver)
            rate = max(rates, key=lambda rate, score=score: score(TUNING_SEED, rate=rate))
            scores[label] = np.array([score(seed, rate=rate) for seed in SEEDS])
        report(f"scales up to {spread}", scores)


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    studies = {solver: partial(data_sets, solver) for solver in RATES} | {"strain": strain, "bases": bases}
    for choice in sys.argv[1:] or studies:
        print(choice)
        studies[choice]()
