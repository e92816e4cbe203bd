import numpy as np
import pytest
from hypothesis import strategies as st

from quiverflow.nearring import ActivationModule, activation, framing, framing_unit, generator


@pytest.fixture(scope="session")
def algorithms():
    """A strategy for elements from F to F. Its coefficients are exact in binary, so that laws hold exactly."""
    e, e_star = framing()
    a, b = generator("a"), generator("b")
    leaves = st.sampled_from(
        [framing_unit(), e_star @ a @ e, e_star @ (b @ a - b) @ e, activation("σ"), activation("τ")]
    )

    def grow(trees):
        pairs = st.tuples(trees, trees)
        return st.one_of(
            pairs.map(lambda pair: pair[0] @ pair[1]),
            pairs.map(lambda pair: pair[0] - 0.5 * pair[1]),
            trees.map(lambda tree: activation("σ") @ e_star @ b @ e @ tree),
        )

    return st.recursive(leaves, grow, max_leaves=6)


@pytest.fixture(scope="session")
def module_at():
    """The module, with an equivariant family of metrics, whose matrices `a`, `b` and `e` stand side by side."""

    def metric(generators, frame):
        return np.linalg.inv(sum((w @ frame) @ (w @ frame).conj().T for w in [np.eye(3), *generators.values()]))

    def make(point):
        generators = {"a": point[:, :3], "b": point[:, 3:6]}
        return ActivationModule(generators, point[:, 6:], {"σ": "tanh", "τ": "sigmoid"}, metric=metric)

    return make
