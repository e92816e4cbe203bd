"""What Figures 2 and 3 share: patches of stripes, their orientation, and pictures of both."""

import matplotlib.pyplot as plt
import numpy as np

from quiverflow.encodings import join_patches, standardize_patches

SIZE, PERIOD = 7, 4


def stripes(angles):
    """A flattened patch for each angle, with a bright stripe through its centre, mean 0 and length 1."""
    y, x = np.mgrid[:SIZE, :SIZE].reshape(2, -1) - SIZE // 2
    across = np.cos(angles)[..., None] * y + np.sin(angles)[..., None] * x
    return standardize_patches(np.cos(2 * np.pi * across / PERIOD))


def orientation(patches):
    """The angle of the stripes that each patch resembles most."""
    angles = np.linspace(0, np.pi, 720, endpoint=False)
    return angles[abs(patches @ stripes(angles).T).argmax(-1)]


def degrees_between(first, second):
    """The mean angle between two fields of orientations."""
    return np.degrees(abs((first - second + np.pi / 2) % np.pi - np.pi / 2)).mean()


def show_patches(axes, patches, title):
    image = join_patches(patches, SIZE * np.array(patches.shape[:2]))
    for axis in 0, 1:
        image = np.insert(image, np.arange(SIZE, image.shape[axis], SIZE), np.nan, axis)
    axes.imshow(image, cmap=plt.get_cmap("gray").with_extremes(bad="steelblue"), interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])


def show_angles(axes, angles, title):
    axes.imshow(angles % np.pi, cmap="hsv", vmin=0, vmax=np.pi, interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
