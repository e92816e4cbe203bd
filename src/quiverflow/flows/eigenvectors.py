"""Top eigenvectors of many Hermitian matrices, by squaring on the kernels. It is far quicker than batched `eigh`."""

import numpy as np

from quiverflow.checks import Array
from quiverflow.flows.driver import states
from quiverflow.flows.spaces import Matrices
from quiverflow.native.devices import beside
from quiverflow.native.layout import Layout


def top_eigenvectors(matrices: Array) -> Array:
    """A unit eigenvector for the largest eigenvalue of each matrix, with its largest entry real and positive."""
    space = Matrices(matrices.shape[-1], matrices.dtype.kind == "c", limit=True)
    flat = matrices.reshape(-1, *space.shape)
    layout = Layout((len(flat),), space.planes, flat.real.dtype, grid=False)
    projectors = states(space, layout, layout.pack(space.entries(flat), space.encoding))[0]
    columns = projectors[beside(flat, np.arange(len(flat))), :, np.einsum("nii->ni", projectors).real.argmax(1)]
    return (columns / np.linalg.norm(columns, axis=1, keepdims=True)).reshape(matrices.shape[:-1])
