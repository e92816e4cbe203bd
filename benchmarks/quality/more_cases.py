"""Further cases, of kinds that the first fourteen lack."""

import numpy as np
from cases import DATA, Field, Labelling, blotches, few_shot, noisy_directions, regions, scene, unit
from scipy import ndimage
from scipy.special import softmax
from skimage import data as photos
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier


def silhouette(seed: int) -> Labelling:
    """A binary mask with a quarter of its pixels flipped."""
    truth = photos.horse()[::2, ::2].astype(int)
    flipped = truth ^ (np.random.default_rng(seed).random(truth.shape) < 0.25)
    return Labelling(np.eye(2, dtype="f4")[flipped], truth)


def phantom(seed: int) -> Labelling:
    """The Shepp-Logan phantom, with its tissues scored by their noisy grey value."""
    levels, truth = np.unique(photos.shepp_logan_phantom()[::2, ::2], return_inverse=True)
    noisy = levels[truth] + 0.1 * np.random.default_rng(seed).normal(size=truth.shape)
    return Labelling(softmax(-50 * (noisy[..., None] - levels) ** 2, -1).astype("f4"), truth)


def blotchy(seed: int) -> Labelling:
    """Sharp scores with correlated errors, and no guide."""
    rng = np.random.default_rng(seed)
    truth = scene(rng, 160, 5)
    logits = np.eye(5)[truth] + 0.45 * blotches(rng, (160, 160, 5), 2) + 0.3 * rng.normal(size=(160, 160, 5))
    return Labelling(softmax(3 * logits, -1).astype("f4"), truth)


def collage(seed: int) -> Labelling:
    """Pieces of real photos, with scores at stride 8."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=14)[regions(rng, 160, 14)]
    sources = photos.astronaut(), photos.coffee(), photos.chelsea(), photos.rocket()
    y, x = rng.integers(130, size=2)
    photo = np.choose(truth[..., None], [source[y : y + 160, x : x + 160] for source in sources])
    coarse = np.eye(4)[truth].reshape(20, 8, 20, 8, 4).mean((1, 3)) + 0.25 * blotches(rng, (20, 20, 4), 0.7)
    logits = ndimage.zoom(5 * coarse, (8, 8, 1), order=1, mode="nearest", grid_mode=True)
    return Labelling(softmax(logits, -1).astype("f4"), truth, guide=photo)


def forest(seed: int) -> Labelling:
    """The votes of a random forest on the hyperspectral scene, trained on a twentieth of its labels."""
    stored, rng = np.load(DATA / "indian_pines_pca30.npz"), np.random.default_rng(seed)
    spectra, truth = stored["pca"].reshape(-1, 30), stored["gt"].ravel().astype(int) - 1
    members = [np.flatnonzero(truth == k) for k in range(16)]
    seen = np.concatenate([rng.choice(each, 3 + len(each) // 20, replace=False) for each in members])
    votes = RandomForestClassifier(50, random_state=seed).fit(spectra[seen], truth[seen]).predict_proba(spectra)
    truth[seen] = -1
    guide = stored["pca"][..., :3].astype("f4")
    return Labelling(votes.reshape(145, 145, 16).astype("f4"), truth.reshape(145, 145), guide=guide)


def tumours(seed: int) -> Labelling:
    """Real points of two unequal classes, with three labels each."""
    features, truth = load_breast_cancer(return_X_y=True)
    features = (features - features.mean(0)) / features.std(0)
    return Labelling(*few_shot(features, truth, 3, seed), features=features.astype("f4"))


def fringes(seed: int) -> Field:
    """A wrapped phase, with a fault across it."""
    rng = np.random.default_rng(seed)
    phase = 4 * blotches(rng, (160, 160), 20) + 2 * regions(rng, 160, 2)
    return noisy_directions(np.dstack([np.cos(phase), np.sin(phase)]), 0.6, rng)


def stain(seed: int) -> Field:
    """Colour directions of a micrograph."""
    photo = photos.immunohistochemistry()[128 * seed :][:128, :256]
    return noisy_directions(photo + 10.0, 0.15, np.random.default_rng(seed))


def relief(seed: int) -> Field:
    """Unsigned normals of a real picture read as heights."""
    rng = np.random.default_rng(seed)
    heights = ndimage.gaussian_filter(photos.coins()[40 * seed :][:160, :192] / 12, 1.5)
    truth = unit(np.dstack([*np.gradient(heights), np.ones_like(heights)]))
    noisy = (truth + 0.25 * rng.normal(size=truth.shape)) * rng.choice([-1, 1], (*heights.shape, 1))
    return Field("axes", noisy.astype("f4"), truth)


def rings(seed: int) -> Field:
    """Structure tensors of noisy rings, as of a fingerprint."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:160, :160] - rng.uniform(40, 120, (2, 1, 1))
    phase = 0.8 * np.hypot(y, x) + 5 * blotches(rng, (160, 160), 18)
    image = np.sin(phase) + rng.normal(size=phase.shape)
    gradient = np.dstack([ndimage.gaussian_filter(image, 1.2, order=order) for order in ((1, 0), (0, 1))])
    tensors = gradient[..., :, None] * gradient[..., None, :]
    return Field("tensors", tensors.astype("f4"), unit(np.dstack(np.gradient(phase))))


CASES = silhouette, phantom, blotchy, collage, forest, tumours, fringes, stain, relief, rings
