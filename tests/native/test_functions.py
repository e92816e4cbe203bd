import numpy as np
import pytest

from quiverflow.native.compile import kernel
from quiverflow.native.functions import exp, log
from quiverflow.native.memory import lane_count, load, store


@kernel
def exp_and_log(values, out):
    for x in range(0, values.shape[1], lane_count(values)):
        store(out, (0, x), exp(load(values, (0, x))))
        store(out, (1, x), log(load(values, (1, x))))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_elementary_functions_match_numpy(dtype):
    values = np.array([np.linspace(-60, 5, 4096), np.geomspace(1e-30, 1e30, 4096)], dtype)
    out, rounding = np.empty_like(values), np.finfo(dtype).eps
    exp_and_log(values, out)
    # Rounding x itself moves exp(x) by |x| units in the last place.
    assert (abs(out[0] / np.exp(values[0].astype("f8")) - 1) < (4 + abs(values[0])) * rounding).all()
    np.testing.assert_allclose(out[1], np.log(values[1].astype("f8")), rtol=4 * rounding)
