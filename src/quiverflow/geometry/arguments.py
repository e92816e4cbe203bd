"""Arguments of the geometry: vectors, Hermitian matrices and their spectra."""

from numpy.linalg import eigh
from numpy.typing import ArrayLike

from .. import checks, linalg
from ..checks import Array

_TOLERANCE = 1e-4


def as_vectors(values: ArrayLike, name: str, size: int | None = None, *, allow_complex: bool = False) -> Array:
    """Return finite vectors on the last axis, with `size` entries if that is given."""
    vectors = checks.as_floats(values, name, allow_complex=allow_complex)
    if vectors.ndim == 0 or size not in (None, vectors.shape[-1]):
        entries = "" if size is None else f" of {size} entries"
        raise ValueError(f"{name} has shape {vectors.shape}. Its last axis must hold vectors{entries}.")
    checks.check_finite(vectors, name)
    return vectors


def as_hermitian(values: ArrayLike, name: str, size: int | None = None) -> Array:
    """Return finite, exactly Hermitian matrices on the last two axes, with `size` rows if that is given."""
    matrices = checks.as_floats(values, name, allow_complex=True)
    checks.check_finite(matrices, name)
    checks.check_hermitian(matrices, name)
    if size not in (None, matrices.shape[-1]):
        raise ValueError(f"{name} has shape {matrices.shape}. Its last two axes must hold {size}×{size} matrices.")
    return linalg.hermitian_part(matrices)


def as_unit_trace(values: ArrayLike, name: str, size: int | None = None) -> Array:
    """Like `as_hermitian`, for matrices of trace 1."""
    matrices = as_hermitian(values, name, size)
    traces = linalg.trace(matrices)
    if (wrong := abs(traces - 1) > _TOLERANCE).any():
        raise ValueError(f"{name} has trace {traces[wrong][0]:.5g}{at(wrong)}, not 1. Divide it by its trace.")
    return matrices


def spectrum(matrices: Array, name: str, *, definite: bool) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of positive matrices. Unless `definite`, zero is allowed, up to rounding."""
    values, vectors = eigh(matrices)
    smallest = values[..., 0]
    if (wrong := smallest < -_TOLERANCE * values[..., -1]).any():
        raise ValueError(f"{name} has the eigenvalue {smallest[wrong][0]:.3g}{at(wrong)}. It must be positive.")
    # Below the rounding error an eigenvalue is noise, and so would its logarithm be.
    if definite and (wrong := values[..., -1] + smallest <= values[..., -1]).any():
        raise ValueError(
            f"{name} is singular{at(wrong)}, so its logarithm is infinite. Mix it with the barycenter, "
            "as in 0.999 * state + 0.001 * density.barycenter(size), or use a flow's log_state."
        )
    return values.clip(0), vectors


def at(wrong: Array) -> str:
    """Where the first true entry of a batch is, for a message."""
    return f" at {checks.first_place(wrong)}" if wrong.ndim else ""
