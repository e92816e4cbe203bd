"""Noisy class scores with their truth, as several kinds of classifier would give them."""

import numpy as np
from scipy.special import log_softmax, softmax


def one_hot(labels, classes):
    return np.moveaxis(np.eye(classes, dtype="f4")[labels], -1, 0)


def paint(canvas, regions, classes):
    """A class for each region. Classes may be unequally common."""
    odds = canvas.rng.dirichlet(np.full(classes, 1.0 if canvas.chance(0.4) else 30.0))
    table = canvas.rng.choice(classes, regions.max() + 1, p=odds)
    if classes < 4 and canvas.chance(0.5):
        table[1:][table[1:] == table[0]] = (table[0] + 1) % classes
    return table[regions]


def class_means(canvas, features, classes):
    """Points whose typical distance to their nearest is one."""
    means = canvas.normal(features, classes) * np.exp(0.5 * canvas.normal(features, 1))
    if features == 1:
        means = (np.arange(classes) + canvas.rng.uniform(-0.25, 0.25, classes)).astype("f4")[None]
    distances = np.linalg.norm(means[:, :, None] - means[:, None], axis=0) + 1e3 * np.eye(classes, dtype="f4")
    return means / np.median(distances.min(0))


def nearest_mean(features, means):
    return np.tensordot(means, features, (0, 0)) - 0.5 * (means**2).sum(0).reshape(-1, *[1] * (features.ndim - 1))


def photograph(canvas, regions, truth):
    """A guide that tells classes apart, or only regions, or nothing."""
    channels = canvas.pick({1: 2, 3: 7, 5: 1})
    if canvas.chance(0.05):
        return canvas.picture(channels)
    natural = canvas.chance(0.55)
    by_class = canvas.table(channels, truth) * canvas.chance(0.85)
    guide = by_class + canvas.table(channels, regions) * (1 if not by_class.any() else canvas.uniform(0, 0.9) * natural)
    if natural:
        guide = guide + canvas.scale(0.15, 1.2) * canvas.picture(channels) * abs(canvas.table(1, regions))
        if canvas.chance(0.5):
            guide = guide * np.exp(0.6 * canvas.table(1, regions) + 0.4 * canvas.smooth(1, 20))
        if canvas.chance(0.5):
            shifted = canvas.displace(
                np.arange(truth.size).reshape(truth.shape), canvas.uniform(0.3, 1.5), canvas.scale(2, 8)
            )
            guide = guide.reshape(channels, -1)[:, shifted]
    guide = guide + canvas.scale(0.08, 0.6) * (
        canvas.fractal(channels) if canvas.chance(0.4) else canvas.smooth(channels, canvas.scale(3, 15))
    )
    if canvas.chance(0.7 if natural else 0.2):
        guide = canvas.blur(guide, canvas.uniform(0.3, 1.1))
    return guide + (canvas.scale(0.01, 0.2) if natural else canvas.scale(0.08, 0.9)) * canvas.noise(channels)


def noisy_scores(canvas, classes):
    regions = canvas.regions(thin=0.6)
    truth = paint(canvas, regions, classes)
    level = canvas.scale(0.3, 1.5) * (0.7 if canvas.axes == 1 else 1)
    scores = one_hot(truth, classes) + level * canvas.noise(classes)
    if canvas.chance(0.2):
        scores += canvas.scale(0.05, 0.3) * canvas.smooth(classes, canvas.scale(1.5, 6))
    return scores, truth, photograph(canvas, regions, truth)


def blurred_scores(canvas, classes):
    regions = canvas.regions(thin=0.7)
    truth = paint(canvas, regions, classes)
    scores = canvas.blur(one_hot(truth, classes), canvas.scale(1.2, 6) * min(canvas.zoom, 1))
    scores += canvas.scale(0.07, 0.35) * canvas.smooth(classes, canvas.scale(1.2, 6))
    if canvas.chance(0.25):
        scores += canvas.scale(0.02, 0.3) * canvas.white(classes)
    return scores, truth, photograph(canvas, regions, truth)


def network_scores(canvas, classes):
    """Scores at a coarse stride, with misplaced borders, objects half recognised, and classes that look alike."""
    regions, stride = canvas.regions(canvas.scale(25, 110), thin=0.5), canvas.scale(3, 16) * min(canvas.zoom, 1)
    truth = paint(canvas, regions, classes)
    seen = canvas.displace(regions, canvas.uniform(0, 0.35) * stride, stride * canvas.uniform(0.6, 1.5))
    beliefs = np.zeros((classes, regions.max() + 1), "f4")
    beliefs[:, regions] = (np.eye(classes, dtype="f4") + canvas.uniform(0, 0.2) * canvas.normal(classes, classes))[
        :, truth
    ]
    beliefs += canvas.uniform(0, 0.22) * canvas.normal(*beliefs.shape)
    scores = beliefs[:, seen] + canvas.scale(0.08, 0.35) * canvas.smooth(classes, stride * canvas.uniform(0.3, 1))
    return canvas.coarsen(scores, stride), truth, photograph(canvas, regions, truth)


def pixel_classifier(canvas, classes):
    """What varies within a class, such as soil or tracks in a field, shows in the scores and in the guide alike."""
    regions = canvas.regions(canvas.scale(16, 50), thin=0.08)
    truth, count = paint(canvas, regions, classes), int(canvas.rng.integers(3, 10))
    means = class_means(canvas, count, classes)
    features = means[:, truth] + canvas.uniform(0, 0.22) * canvas.table(count, regions)
    features += canvas.uniform(0, 0.3) * canvas.table(count, canvas.regions(canvas.scale(6, 25), thin=0.9))
    features += canvas.uniform(0.05, 0.4) * canvas.fractal(count) + canvas.uniform(0, 0.25) * canvas.smooth(
        count, canvas.uniform(0.7, 3)
    )
    features = canvas.blur(features, canvas.uniform(0.2, 0.9))
    noise = canvas.uniform(0.15, 0.7) * canvas.white(count)
    # The guide may be the very features that the classifier relies on most, and so share all its errors.
    if shared := canvas.chance(0.4):
        noise[:3] *= canvas.uniform(0.15, 0.7)
    scores = nearest_mean(features + noise, means + canvas.uniform(0, 0.12) * canvas.normal(*means.shape))
    if shared:
        return scores, truth, (features + noise)[:3]
    guide = np.tensordot(canvas.normal(3, count) / count**0.5, features + canvas.scale(0.1, 1) * noise, 1)
    guide += canvas.uniform(0, 0.8) * canvas.table(3, regions) + canvas.scale(0.03, 0.5) * canvas.picture(3)
    return scores, truth, guide


def intensities(canvas, classes):
    """Classes told apart by a few noisy measurements, which may vary continuously between them."""
    count = canvas.pick({1: 4, 2: 1, 3: 2, 5: 1}) if classes < 7 else int(canvas.rng.integers(2, 7))
    means, regions = class_means(canvas, count, classes), canvas.regions()
    truth = paint(canvas, regions, classes)
    features = means[:, truth]
    if canvas.chance(0.5 if canvas.axes == 3 else 0.25):
        width = canvas.scale(2, 10) * max(1, classes / 4) * min(canvas.zoom + 0.2, 1)
        wander = canvas.smooth(count, width) + canvas.uniform(0, 0.4) * canvas.smooth(count, width / 2.5)
        centre, size = (each(means, 1).reshape(-1, *[1] * canvas.axes) for each in (np.mean, np.std))
        features = (centre + canvas.uniform(0.8, 2) * size * wander).clip(means.min(), means.max())
        regions = truth = nearest_mean(features, means).argmax(0)
        features = features + canvas.uniform(0, 0.9) * (means[:, truth] - features)
    if canvas.chance(0.5):
        features = canvas.blur(features, canvas.uniform(0.4, 1.2))
    if canvas.chance(0.4):
        features = (
            features
            + canvas.uniform(0, 0.2) * canvas.table(count, regions)
            + canvas.uniform(0, 0.2) * canvas.smooth(count, canvas.scale(1, 8))
        )
    features = features + canvas.scale(0.2, 1.2) * canvas.noise(count)
    return nearest_mean(features, means), truth, features if canvas.chance(0.6) else photograph(canvas, regions, truth)


def flipped_labels(canvas, classes):
    regions = canvas.regions()
    truth = paint(canvas, regions, classes)
    wrong = canvas.rng.random(canvas.shape) < canvas.scale(0.01, 0.65 if classes > 2 else 0.35)
    if canvas.chance(0.3):
        wrong = canvas.smooth(1, canvas.uniform(0.5, 1.2))[0] > canvas.uniform(0.5, 2)
    others = (
        canvas.rng.integers(classes, size=canvas.shape) if canvas.chance(0.6) else canvas.smooth(classes, 1.5).argmax(0)
    )
    scores = one_hot(np.where(wrong, others, truth), classes)
    return (
        scores + canvas.chance(0.3) * canvas.uniform(0, 0.3) * canvas.white(classes),
        truth,
        photograph(canvas, regions, truth),
    )


def clean_labels(canvas, classes):
    regions = canvas.regions(canvas.scale(5, 140), thin=0.6)
    for _ in range(canvas.rng.integers(6)):
        regions[canvas.stroke(canvas.points, widest=0.7)] = regions.max() + 1
    truth = paint(canvas, regions, classes)
    scores = one_hot(truth, classes) + canvas.chance(0.3) * canvas.uniform(0, 0.15) * canvas.white(classes)
    return scores, truth, photograph(canvas, regions, truth)


# How often each kind is drawn, and how often it keeps its guide.
KINDS = {
    noisy_scores: (17, 0.25),
    blurred_scores: (14, 0.8),
    network_scores: (14, 0.85),
    pixel_classifier: (27, 0.55),
    intensities: (16, 0.3),
    flipped_labels: (6, 0.25),
    clean_labels: (9, 0.45),
}


def calibrated(scores, truth):
    """Log probabilities at about the temperature that suits the truth best."""
    some = scores.reshape(len(scores), -1)[:, ::23]
    some, chosen = some / (some.std(0).mean() + 1e-6), truth.reshape(1, -1)[:, ::23]
    factors = 0.35 * 1.6 ** np.arange(7)
    losses = [-np.take_along_axis(log_softmax(factor * some, 0), chosen, 0).mean() for factor in factors]
    return scores * float(factors[np.argmin(losses)] / (scores.std(0).mean() + 1e-6))


def votes(canvas, logits, truth):
    """The logarithms of the votes of an ensemble, which hedges, and favours common classes."""
    common = np.log(np.bincount(truth.ravel(), minlength=len(logits)) / truth.size + 0.01)
    odds = canvas.uniform(0.3, 0.9) * np.moveaxis(logits, 0, -1) + canvas.uniform(0, 0.7) * common
    counts = canvas.rng.multinomial(canvas.pick({10: 1, 40: 1, 100: 2}), softmax(odds.astype(float), -1))
    with np.errstate(divide="ignore"):
        return np.moveaxis(np.log(counts), -1, 0)


def labelling(canvas):
    """Logits, truth and a guide or None."""
    kind = canvas.pick(
        {kind: odds * (2.5 if kind is intensities and canvas.axes == 3 else 1) for kind, (odds, _) in KINDS.items()}
    )
    classes = canvas.pick({2: 3, 3: 3, 4: 2, 6: 2.5, 8: 2.5, 12: 1.5, 18: 0.7})
    if kind is intensities:
        classes = canvas.pick({2: 3, 3: 4, 4: 2, 5: 1, 8: 1})
    if kind is pixel_classifier:
        classes = canvas.pick({2: 1, 3: 1, 5: 2, 8: 3, 12: 2, 18: 1})
    scores, truth, guide = kind(canvas, classes)
    logits = calibrated(scores.astype("f4"), truth) * canvas.scale(0.6, 2.5)
    if canvas.chance({pixel_classifier: 0.3, clean_labels: 0.6, flipped_labels: 0.5}.get(kind, 0.1)):
        logits = np.where(one_hot(logits.argmax(0), classes) > 0, 0, -np.inf)
    elif canvas.chance(0.3 if kind is pixel_classifier else 0.02):
        logits = votes(canvas, logits, truth)
    elif canvas.chance(0.15):
        probabilities = np.exp(log_softmax(logits, 0))
        rounded = np.ceil(probabilities * canvas.pick({30: 1, 100: 1, 255: 2}) - 0.5)
        with np.errstate(divide="ignore"):
            logits = np.log(rounded if canvas.chance(0.5) else probabilities + canvas.scale(1e-4, 0.03))
    return logits.astype("f4"), truth, guide if canvas.chance(KINDS[kind][1]) else None
