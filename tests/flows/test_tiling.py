import math

import dask.array as da
import numpy as np
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage

from quiverflow.flows.tiling import Tile, map_tiles, tile_shape, within


def dilate(tile, values):
    return [ndimage.maximum_filter(values, 7, mode="constant")[within(tile.core, tile.window)]]


def dilated(array):
    return map_tiles(dilate, [array], halo=[3] * array.ndim, vertex_bytes=1, outputs=[((), array.dtype)])[0]


@given(st.lists(st.tuples(st.integers(1, 27), st.integers(4, 30)), min_size=1, max_size=3))
def test_a_local_filter_in_tiles_is_the_filter(axes):
    shape, chunks = zip(*axes, strict=True)
    values = np.random.default_rng(0).random(shape)
    result = dilated(da.from_array(values, chunks)).compute(scheduler="sync")
    assert_array_equal(result, ndimage.maximum_filter(values, 7, mode="constant"))


def test_tiles_read_a_transposed_store_directly(rng):
    values = rng.random((20, 9, 30))
    result = dilated(da.from_zarr(zarr.array(values, chunks=(5, 9, 10))).transpose(1, 0, 2).transpose(2, 0, 1))
    assert len(result.dask) == 2 * result.npartitions > 2
    assert_array_equal(result.compute(), ndimage.maximum_filter(values.transpose(2, 1, 0), 7, mode="constant"))


def test_tiles_are_as_large_as_memory_allows():
    window = math.prod(side + 100 for side in tile_shape(Tile.whole((50_000, 70_000)), (50, 50), 1e6))
    assert 0.9e6 < window <= 1e6
