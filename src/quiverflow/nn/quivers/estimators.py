"""Quiver networks as scikit-learn estimators."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from quiverflow.checks import Array, as_count, as_number, check_choice, require
from quiverflow.nn.quivers.network import DEFAULT_GAIN, QuiverNetwork
from quiverflow.nn.quivers.optimizer import KahlerSGD
from quiverflow.quivers import Quiver

require("sklearn", extra="learn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.linear_model import RidgeCV  # noqa: E402
from sklearn.metrics.pairwise import rbf_kernel  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data  # noqa: E402

_LEARNING_RATES = {"adam": 0.02, "kahler": 0.15}
_FEWEST_STEPS, _FEWEST_EPOCHS = 400, 30
_LONGEST_GRADIENT = 2.0
# More would flatten a network that is given a handful of samples.
_MOST_DECAY = 0.1
_FLOATS = [np.float64, np.float32]


class _QuiverEstimator(BaseEstimator):
    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (64,),
        *,
        geometry: str = "compact",
        activation: str = "relu",
        gain: float = DEFAULT_GAIN,
        solver: str = "adam",
        learning_rate: float | None = None,
        penalty: float | None = None,
        batch_size: int = 128,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        """Store the settings.

        Args:
            hidden_layer_sizes: The width of each hidden layer.
            geometry: "compact", "euclidean", "hyperbolic" or "learned", as for `QuiverNetwork`.
            activation: "relu", "gelu", "silu", "sigmoid", "tanh" or "identity".
            gain: The radius of curvature, as for `QuiverNetwork`.
            solver: "adam", or "kahler" for Riemannian steps with momentum.
            learning_rate: The first rate, which falls to zero along a cosine. By default 0.02 for Adam
                and 0.15 for Riemannian steps, over the square root of the number of hidden layers.
            penalty: The weight of half the squared norm of the parameters, against the loss summed over the samples.
                By default 0.5 in the classifier. The regressor's is 25 times its estimate of the noise's variance.
            batch_size: The most samples in a step.
            max_iter: The number of epochs. By default 30, or as many as make 400 steps.
            random_state: Seeds the initial weights and the order of the samples.
        """
        self.hidden_layer_sizes = hidden_layer_sizes
        self.geometry = geometry
        self.activation = activation
        self.gain = gain
        self.solver = solver
        self.learning_rate = learning_rate
        self.penalty = penalty
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.random_state = random_state

    def _train(self, X: Array, targets: Array, weights: Array, outputs: int, loss: Callable[..., Any]) -> None:
        """Fit `network_` to minimise `loss(outputs, targets)`, which has a value for each sample."""
        generator = torch.Generator().manual_seed(int(check_random_state(self.random_state).randint(2**31 - 1)))
        scaler, kept = StandardScaler().set_output(transform="default").fit(X, sample_weight=weights), weights > 0
        inputs, shares = torch.tensor(scaler.transform(X[kept])), torch.tensor(weights[kept] / weights[kept].mean())
        answers = torch.tensor(targets[kept])
        network = self._network(X.shape[1], outputs, inputs.dtype, generator)
        if self.penalty is None:
            penalty = min(self._usual_penalty(inputs.numpy(), answers.numpy()), _MOST_DECAY * weights.sum())
        else:
            penalty = as_number(self.penalty, "penalty")
        optimizer = self._optimizer(network, float(penalty / weights.sum()))
        batches = math.ceil(len(inputs) / as_count(self.batch_size, "batch_size"))
        usual = max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / batches))
        epochs = usual if self.max_iter is None else as_count(self.max_iter, "max_iter")
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * batches)
        curve: list[float] = []
        for _ in range(epochs):
            total = 0.0
            for batch in torch.randperm(len(inputs), generator=generator).tensor_split(batches):
                optimizer.zero_grad()
                with torch.enable_grad():
                    value = loss(network(inputs[batch]), answers[batch]) @ shares[batch] / len(batch)
                value.backward()
                if not math.isfinite(total := total + value.item()):
                    raise FloatingPointError(f"Training diverged in epoch {len(curve) + 1}. Lower learning_rate.")
                if self.solver == "kahler":
                    nn.utils.clip_grad_norm_(network.coordinates(), _LONGEST_GRADIENT)
                optimizer.step()
                schedule.step()
            curve.append(total / batches)
        optimizer.zero_grad()
        self.scaler_, self.network_, self.loss_curve_, self.n_iter_ = scaler, network, curve, epochs
        # Double precision keeps a sample's prediction from depending on the batch that it comes in.
        self._folded = network.fold().double().requires_grad_(False)

    def _network(self, features: int, outputs: int, dtype: torch.dtype, generator: torch.Generator) -> QuiverNetwork:
        hidden = [as_count(size, "hidden_layer_sizes") for size in np.atleast_1d(np.array(self.hidden_layer_sizes))]
        network = QuiverNetwork(
            Quiver.chain(len(hidden) + 1),
            [features, *hidden, outputs],
            geometry=self.geometry,
            activation=self.activation,
            gain=self.gain,
            generator=generator,
            dtype=dtype,
        )
        # With few features, zero biases would make most units alike. These spread the kinks over the data, and are
        # short enough to leave the point space-like.
        first = network.blocks[0].detach()
        biases = first.norm(dim=1) * torch.randn(len(first), generator=generator) / features**0.5
        first[:, -1] = biases * min(1, 0.7 * network.gain / float(biases.norm()))
        return network

    def _optimizer(self, network: QuiverNetwork, decay: float) -> torch.optim.Optimizer:
        check_choice(self.solver, _LEARNING_RATES, "solver")
        usual = _LEARNING_RATES[self.solver] / math.sqrt(max(len(network.blocks) - 1, 1))
        rate = usual if self.learning_rate is None else as_number(self.learning_rate, "learning_rate", positive=True)
        groups: list[Any] = [{"params": network.blocks, "weight_decay": decay}]
        if self.geometry == "learned":
            # A negative α magnifies every weight at a vertex, and would otherwise undo the penalty on them.
            groups.append({"params": [network.curvature], "weight_decay": 10 * decay})
        if self.solver == "kahler":
            return KahlerSGD(groups, rate)
        network.keep_space_like(optimizer := torch.optim.Adam(groups, rate, fused=True))
        return optimizer

    def _usual_penalty(self, inputs: Array, targets: Array) -> float:
        return 0.5

    def _outputs(self, X: Any) -> torch.Tensor:
        check_is_fitted(self, "network_")
        X = validate_data(self, X, reset=False, dtype=np.float64)
        return self._folded(torch.from_numpy(self.scaler_.transform(X)))


class QuiverClassifier(ClassifierMixin, _QuiverEstimator):
    """A layered network that is trained on its moduli space, to the cross-entropy. It standardises the features.

    Attributes:
        classes_: The class labels.
        network_: The trained `QuiverNetwork`, which takes `scaler_.transform(X)`.
        scaler_: The `StandardScaler` of the features.
        loss_curve_: The mean loss in each epoch.
        n_iter_: The number of epochs.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the samples `X` with labels `y`, in float32 if `X` is and otherwise in float64."""
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        self._train(X, labels, _read_weights(sample_weight, X), len(classes), nn.CrossEntropyLoss(reduction="none"))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        return self._outputs(X).softmax(1).numpy()

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._outputs(X).log_softmax(1).numpy()

    def predict(self, X: Any) -> Array:
        """The most probable class of each sample."""
        best = self._outputs(X).argmax(1).numpy()
        return self.classes_[best]


class QuiverRegressor(RegressorMixin, _QuiverEstimator):
    """A layered network that is trained on its moduli space, to squared error. It standardises features and targets.

    Attributes:
        network_: The trained `QuiverNetwork`, which takes `scaler_.transform(X)`.
        scaler_: The `StandardScaler` of the features.
        target_scaler_: That of the targets.
        loss_curve_: The mean loss in each epoch.
        n_iter_: The number of epochs.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the samples `X` with one or several targets `y`, in float32 if `X` is and otherwise in float64."""
        X, y = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        weights, columns = _read_weights(sample_weight, X), y.reshape(len(y), -1).astype(np.float64)
        scaler = StandardScaler().set_output(transform="default").fit(columns, sample_weight=weights)
        self._train(X, scaler.transform(columns).astype(X.dtype), weights, columns.shape[1], _squared_error)
        self.target_scaler_, self._target_shape = scaler, y.shape[1:]
        return self

    def predict(self, X: Any) -> Array:
        """The predicted targets, shaped like those that `fit` had."""
        outputs = self._outputs(X).numpy()
        return self.target_scaler_.inverse_transform(outputs).reshape(-1, *self._target_shape)

    def _usual_penalty(self, inputs: Array, targets: Array) -> float:
        # The likelihood divides squared errors by the noise's variance, so clean data need almost no penalty.
        return 25 * _noise_share(inputs, targets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _read_weights(sample_weight: Any, X: Array) -> Array:
    weights = _check_sample_weight(sample_weight, X, dtype=X.dtype, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Every sample weight is zero. Give at least one sample a positive weight.")
    return weights


def _noise_share(inputs: Array, targets: Array) -> float:
    """The variance that a quick kernel model leaves unexplained, out of sample, in standardised targets."""
    # A repeated row would predict its twin. Rounding keeps the order the same however the scalers rounded.
    rows = np.unique(np.hstack([inputs, targets]).astype(np.float64).round(4), axis=0)
    if len(rows) < 3:
        return 1
    inputs, targets = np.hsplit(rows[:: math.ceil(len(rows) / 300)], [inputs.shape[1]])
    kernels = (rbf_kernel(inputs, gamma=sharpness / inputs.shape[1]) for sharpness in (0.1, 1, 10))
    return min(-RidgeCV(np.logspace(-6, 2, 9)).fit(kernel, targets).best_score_ for kernel in kernels)


def _squared_error(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (outputs - targets).square().sum(1) / 2
