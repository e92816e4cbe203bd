"""The information geometry of Schwarz et al. (2023), in plain NumPy and batched over leading axes.

`simplex` and `density` are the two state spaces, and share the methods of `StateSpace`. Numbers in the docstrings
are the paper's equations.
"""

from .categorical import Simplex, simplex
from .cone import (
    affine_invariant_exponential,
    affine_invariant_metric,
    exp_derivative,
    log_derivative,
    log_euclidean_exponential,
    log_euclidean_metric,
    logarithmic_mean,
    mean_kernel_metric,
)
from .matrices import DensityMatrices, density
from .quantum import entropy, partial_trace, povm_probabilities, purity, tensor_product
from .space import StateSpace

__all__ = [
    "DensityMatrices",
    "Simplex",
    "StateSpace",
    "affine_invariant_exponential",
    "affine_invariant_metric",
    "density",
    "entropy",
    "exp_derivative",
    "log_derivative",
    "log_euclidean_exponential",
    "log_euclidean_metric",
    "logarithmic_mean",
    "mean_kernel_metric",
    "partial_trace",
    "povm_probabilities",
    "purity",
    "simplex",
    "tensor_product",
]
