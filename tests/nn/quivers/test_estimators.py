import numpy as np
import pytest
import torch
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from quiverflow import QuiverClassifier, QuiverRegressor

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 15, "learning_rate": 0.05}


@parametrize_with_checks([QuiverClassifier(**QUICK), QuiverRegressor(**QUICK)])
def test_scikit_learn_accepts_the_estimators(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", ["adam", "kahler"])
@pytest.mark.parametrize("geometry", ["compact", "euclidean", "hyperbolic", "learned"])
def test_the_classifier_learns_from_raw_features(geometry, solver):
    X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
    assert QuiverClassifier(geometry=geometry, solver=solver, random_state=0).fit(X, y).score(X_test, y_test) > 0.95


@pytest.mark.parametrize("solver", ["adam", "kahler"])
def test_the_regressor_keeps_up_with_ridge_on_raw_targets(solver):
    X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True, scaled=False), random_state=1)
    score = QuiverRegressor(solver=solver, random_state=0).fit(X, y).score(X_test, y_test)
    assert score > Ridge().fit(X, y).score(X_test, y_test) - 0.08


def test_the_regressor_does_not_flatten_a_clean_wave(rng):
    X = rng.uniform(-6, 6, (200, 1))
    assert QuiverRegressor((32, 32), random_state=0).fit(X, np.sin(X[:, 0])).score(X, np.sin(X[:, 0])) > 0.9


def test_a_fit_neither_reads_nor_moves_the_state_of_pytorch():
    X, y = load_wine(return_X_y=True)
    stream, first = torch.get_rng_state(), QuiverClassifier(**QUICK, random_state=0).fit(X, y)
    assert torch.equal(torch.get_rng_state(), stream)
    torch.rand(1)
    with torch.no_grad():
        second = QuiverClassifier(**QUICK, random_state=0).fit(X, y)
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


@pytest.mark.parametrize(
    "setting",
    [{"geometry": "flat"}, {"solver": "sgd"}, {"hidden_layer_sizes": (4, 0)}, {"learning_rate": 0}, {"max_iter": 1.5}],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        QuiverClassifier(**setting).fit([[0], [1]], [0, 1])
