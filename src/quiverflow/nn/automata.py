"""Learning the unitary transitions of a measure-once automaton."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quiverflow.automata import MeasureOnce
from quiverflow.automata.words import Alphabet, Batch, as_words
from quiverflow.checks import Array, as_count, as_floats, check_finite, check_shape

_STAGE_STEPS, _STAGE_WORDS, _FINAL_WORDS = 30, 128, 2048
_RATE, _GROWTH, _SLACK = 0.5, 1.4, 1e-3


class UnitaryAutomaton(torch.nn.Module):
    """A measure-once automaton whose transitions are trained, and stay unitary. It starts in state 0.

    Args:
        alphabet: The symbols; a string stands for its characters.
        n_states: The number of states.
        accepting: The indices of the accepting states.

    Attributes:
        generators: The parameters, in double precision: a real matrix for each symbol and last for the end marker.
            Its symmetric and antisymmetric parts make up the logarithm of the unitary matrix.
    """

    def __init__(self, alphabet: Iterable[Hashable], n_states: int, accepting: Sequence[int] = (0,)) -> None:
        super().__init__()
        self._alphabet, size = Alphabet(alphabet), as_count(n_states, "n_states", minimum=2)
        self.alphabet = self._alphabet.symbols
        self.accepting = list(MeasureOnce({"": np.eye(size)}, 0, accepting).accepting)
        self.generators = torch.nn.Parameter(torch.randn(len(self.alphabet) + 1, size, size, dtype=torch.float64) / 2)

    def forward(self, words: Any, lengths: Any = None) -> Tensor:
        """The probability of accepting each word of a batch, given as for `MeasureOnce.probabilities`."""
        plan = _Products(self._alphabet.encode(as_words(words), lengths), len(self.alphabet))
        return plan.probabilities(self.generators, self.accepting)

    def to_automaton(self) -> MeasureOnce:
        """The automaton as it now stands, with no need of PyTorch."""
        *matrices, end = _unitaries(self.generators.detach().cpu().double()).numpy()
        return MeasureOnce(dict(zip(self.alphabet, matrices, strict=True)), 0, self.accepting, end=end)


def fit_automaton(
    words: Any,
    labels: Any,
    n_states: int = 4,
    *,
    accepting: Sequence[int] = (0,),
    alphabet: Iterable[Hashable] | None = None,
    restarts: int = 16,
    seed: Any = 0,
) -> MeasureOnce:
    """Fit a measure-once automaton to labelled words.

    Many random starts are trained side by side, on short words first: long words alone give a loss full of false
    minima. The best is then refined. A warning says if it still gets any of the words wrong.

    Args:
        words: A batch of words. Include short ones.
        labels: For each word, whether it belongs, or the probability with which to accept it.
        n_states: The number of states.
        accepting: The indices of the accepting states.
        alphabet: The symbols; by default those that occur, in order.
        restarts: The number of random starts.
        seed: A seed or a NumPy generator.
    """
    words, rng = as_words(words), np.random.default_rng(seed)
    targets = as_floats(labels, "labels").astype(float)
    check_shape(targets.shape, (len(words),), "labels")
    check_finite(targets, "labels")
    if targets.min() < 0 or targets.max() > 1:
        raise ValueError(f"labels run from {targets.min():g} to {targets.max():g}. They must lie between 0 and 1.")
    with torch.random.fork_rng(devices=[]):
        model = UnitaryAutomaton(_symbols_in(words) if alphabet is None else alphabet, n_states, accepting)
    batch = model._alphabet.encode(words)
    sizes, shape = np.diff(batch.offsets), (as_count(restarts, "restarts"), *model.generators.shape)

    def lesson(longest: float, count: int) -> _Lesson:
        return _Lesson(model, batch, targets, _choose(targets, sizes <= longest, count, rng))

    # Some matrices start near the identity: a symbol that should do nothing seldom gets there from afar.
    starts = torch.tensor(rng.normal(size=shape) * rng.choice([0.02, 0.5], (*shape[:2], 1, 1)))
    with torch.enable_grad():
        model.generators.data = _refine(_search(starts, lesson, sizes), lesson(math.inf, _FINAL_WORDS))
    machine = model.to_automaton()
    if wrong := int((abs(machine.probabilities(words) - targets) >= 0.5).sum()):
        warnings.warn(
            f"The fitted automaton gets {wrong} of {len(targets)} words wrong. Try more states, restarts or short "
            "words. A language that no permutation automaton recognises, such as a*b*, cannot be learned.",
            stacklevel=2,
        )
    return machine


def _symbols_in(words: Any) -> list[Hashable]:
    symbols = {symbol for word in words for symbol in (word.tolist() if hasattr(word, "tolist") else word)}
    try:
        return sorted(symbols)
    except TypeError:
        return sorted(symbols, key=repr)


def _unitaries(generators: Tensor) -> Tensor:
    return torch.linalg.matrix_exp(torch.complex(generators - generators.mT, generators + generators.mT) / 2)


class _Products:
    """A plan that multiplies neighbours in rounds, each distinct pair once. A word takes `log₂ length` rounds."""

    def __init__(self, batch: Batch, symbols: int) -> None:
        # Row 0 is the identity, in every round: it stands for the empty word, and pads words of odd length.
        sizes = np.diff(batch.offsets)
        rows, count = np.insert(batch.codes.astype(np.int64) + 1, batch.offsets[:-1][sizes == 0], 0), symbols + 1
        sizes = sizes.clip(1)
        self.rounds = []
        while len(rows) > len(sizes):
            pairs = np.insert(rows, sizes.cumsum()[sizes % 2 == 1], 0).reshape(-1, 2) @ [count, 1]
            distinct, places = np.unique(np.append(0, pairs), return_inverse=True)
            self.rounds.append((torch.from_numpy(distinct // count), torch.from_numpy(distinct % count)))
            rows, count, sizes = places[1:], len(distinct), (sizes + 1) // 2
        self.rows = torch.from_numpy(rows)

    def probabilities(self, generators: Tensor, accepting: list[Any]) -> Tensor:
        """For generators with any leading axes."""
        identity = torch.zeros_like(generators[..., :1, :, :])
        unitaries = _unitaries(torch.cat([identity, generators], -3)).movedim(-3, 0)
        products = unitaries[:-1]
        for first, second in self.rounds:
            products = products[second] @ products[first]
        amplitudes = (unitaries[-1][..., accepting, :] @ products[..., :1])[self.rows]
        return torch.view_as_real(amplitudes).square().sum((-3, -2, -1)).movedim(0, -1)


class _Lesson:
    """Some of the labelled words, ready to be evaluated many times. Both classes weigh alike."""

    def __init__(self, model: UnitaryAutomaton, batch: Batch, targets: Array, chosen: Array) -> None:
        words = [batch.codes[slice(*batch.offsets[word : word + 2])] for word in chosen]
        offsets = np.cumsum([0, *map(len, words)])
        self.plan = _Products(Batch(np.concatenate(words), offsets), len(model.alphabet))
        self.accepting, self.targets = model.accepting, torch.from_numpy(targets[chosen])
        self.members = self.targets > 0.5
        self.weights = 1 / torch.where(self.members, self.members.sum(), (~self.members).sum()).double()

    def errors(self, generators: Tensor) -> Tensor:
        return (self.plan.probabilities(generators, self.accepting) - self.targets).abs()

    def loss(self, generators: Tensor, exact: Tensor | None = None) -> Tensor:
        """The squared error or, with `exact`, mostly the plain error of those words."""
        errors = self.errors(generators)
        terms = errors**2 if exact is None else torch.where(exact, errors, _SLACK * errors**2)
        return terms @ self.weights


def _choose(targets: Array, allowed: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count` of the allowed words, as evenly from both classes as can be."""
    members, others = (rng.permutation(np.flatnonzero(allowed & ((targets > 0.5) == side))) for side in (True, False))
    members = members[: max(count // 2, count - len(others))]
    return np.append(members, others[: count - len(members)])


def _search(starts: Tensor, lesson: Callable[[float, int], _Lesson], sizes: Array) -> Tensor:
    """Train all starts on longer and longer words, and return the best."""
    starts.requires_grad_()
    longest = max(3, int(sizes.min()))
    while True:
        stage = lesson(longest, _STAGE_WORDS)
        # A change of the matrices acts once for every symbol, so steps shrink as words grow.
        optimizer = torch.optim.Adam([starts], lr=_RATE / longest)
        for _ in range(_STAGE_STEPS):
            optimizer.zero_grad()
            stage.loss(starts).sum().backward()
            optimizer.step()
        if longest >= sizes.max():
            return starts.detach()[lesson(longest, 2 * _STAGE_WORDS).loss(starts.detach()).argmin()]
        longest = max(math.ceil(longest * _GROWTH), int(sizes[sizes > longest].min()))


def _refine(generators: Tensor, lesson: _Lesson) -> Tensor:
    """Converge, to a machine that is never wrong on one class if there is such a machine nearby.

    The squared error is least at angles slightly off the true ones, which go wrong on longer words. Being exactly right
    on one class pins them down.
    """
    balanced = _minimise(lesson.loss, generators)
    if ((lesson.targets > 0) & (lesson.targets < 1)).any():
        return balanced
    for exact in sorted([lesson.members, ~lesson.members], key=lambda words: int(words.sum())):
        candidate = _minimise(partial(lesson.loss, exact=exact), balanced)
        errors = lesson.errors(candidate)
        if errors.max() < 0.5 and (errors[exact] < _SLACK).all():
            return candidate
    return balanced


def _minimise(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    point = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([point], max_iter=100, tolerance_change=1e-13, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        value = loss(point)
        value.backward()
        return value.detach()

    optimizer.step(step)
    return point.detach()
