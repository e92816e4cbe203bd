"""The connected regions of a label map. In a map with few small ones, nothing says that a thin one is wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from quiverflow.checks import Array

from .settings import Sample

_SMALL, _RARE = 32, 0.01
_LONGEST_SPECK = 3


def is_tidy(samples: Sequence[Sample]) -> bool:
    """Whether small regions cover almost none of these scores."""
    sizes = [np.bincount(regions.ravel())[1:] for sample in samples for _, regions in _regions(sample)]
    every = np.concatenate([[0], *sizes])
    return bool(every[every < _SMALL].sum() < _RARE * every.sum())


def beyond_specks(sample: Sample) -> Array:
    """The vertices in regions that are longer than a speck along some axis."""
    from scipy import ndimage

    found = np.zeros(sample.values.shape[:-1], bool)
    for box, regions in _regions(sample):
        lengths = [max(side.stop - side.start for side in each) for each in ndimage.find_objects(regions)]
        found[box] |= (np.array([0, *lengths]) > _LONGEST_SPECK)[regions]
    return found


def _regions(sample: Sample) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """For each class, its bounding box, and there the numbers of the regions in which it is the best."""
    from scipy import ndimage

    best = sample.values.argmax(-1)
    voting = (best > 0) | (sample.values[..., 1:] < sample.values[..., :1]).any(-1)
    labels = np.where(voting if sample.mask is None else voting & sample.mask, best + 1, 0)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            yield box, ndimage.label(labels[box] == label, np.ones((3,) * labels.ndim))[0]
