"""Noisy directions, axes and tensors with their truth, in real coordinates."""

import numpy as np
from shapes import unit


def outer(vectors):
    return vectors[:, None] * vectors[None].conj()


def coordinates(matrices):
    """Isometric real coordinates of the traceless part."""
    size = len(matrices)
    diagonal, upper = matrices[range(size), range(size)].real, 2**0.5 * matrices[np.triu_indices(size, 1)]
    return np.concatenate([diagonal - diagonal.mean(0), upper.real, *([upper.imag] if np.iscomplexobj(upper) else [])])


def pattern(canvas, channels):
    """Constant pieces, a smooth field, smooth pieces or a picture."""
    kind = canvas.pick({"pieces": 3.5, "smooth": 2.3, "both": 1.7, "picture": 2.5})
    if kind == "picture":
        return canvas.picture(channels)
    width = canvas.zoom * canvas.scale(6, 40)
    smooth = canvas.smooth(channels, width)
    if kind == "smooth":
        return smooth + canvas.chance(0.25) * canvas.scale(0.03, 0.4) * canvas.smooth(channels, width / 3)
    return canvas.table(channels, canvas.regions(thin=0.3)) + (kind == "both") * canvas.scale(0.15, 1) * smooth


def surface_normals(canvas):
    """Normals of a height map with steps, creases, rounded parts and the roughness of a measurement."""
    regions = canvas.regions(canvas.scale(10, 70), thin=0.7)
    height = canvas.table(1, regions)[0] * canvas.scale(0.5, 25)
    height += sum(canvas.table(1, regions)[0] * (axis - axis.mean()) for axis in canvas.points) * canvas.uniform(
        0.1, 0.7
    )
    for _ in range(canvas.rng.integers(0, 4)):
        parts = canvas.regions(canvas.scale(5, 25), thin=0.8)
        shown = canvas.rng.random(regions.max() + 1)[regions] < 0.6
        height += canvas.blur(canvas.table(1, parts) * shown, canvas.scale(0.3, 2))[0] * canvas.scale(0.5, 8)
    width = canvas.scale(2, 12)
    height += canvas.smooth(1, width)[0] * canvas.uniform(0, 0.7) * width * canvas.table(1, regions)[0]
    height += canvas.scale(0.03, 0.8) * canvas.fractal(1)[0] * canvas.table(1, regions)[0]
    slopes = [np.gradient(height, step, axis=axis) for axis, step in enumerate(canvas.spacing)]
    return unit(np.stack([*slopes, np.ones_like(height)])), canvas.scale(0.05, 0.6)


def colours(canvas):
    """Directions close to one another, whose changes lie mostly along one axis and are largest where it is dark."""
    channels = canvas.pick({2: 1, 3: 8, 4: 1})
    changes = np.tensordot(
        canvas.normal(channels, channels) * np.exp(0.6 * canvas.normal(channels)), canvas.picture(channels), 1
    )
    darkness = np.exp(canvas.uniform(0, 0.7) * canvas.picture(1).clip(-3, 3))
    changes *= darkness * canvas.scale(0.04, 0.45) / ((changes * darkness).std() + 1e-6)
    grain = canvas.scale(0.002, 0.02) * darkness * canvas.smooth(channels, canvas.uniform(0.3, 0.9))
    return unit(unit(canvas.normal(channels, *[1] * canvas.axes)) + changes + grain), canvas.scale(0.03, 0.35)


def headings(canvas):
    channels = canvas.pick({2: 3, 3: 6, 4: 0.7, 8: 0.5})
    offset = unit(canvas.normal(channels, *[1] * canvas.axes)) * canvas.uniform(0, 2.5) * canvas.chance(0.6)
    return unit(pattern(canvas, channels) + offset), canvas.scale(0.25, 0.9) if canvas.chance(0.7) else canvas.scale(
        0.05, 0.3
    )


def directions(canvas):
    kind = canvas.pick({surface_normals: 2.4, colours: 2.6, headings: 5})
    truth, level = kind(canvas)
    if canvas.chance(0.05 if kind is headings else 0.2):
        return truth, truth
    values = truth + (canvas.scale(0.02, 0.06) if canvas.chance(0.04) else level) * canvas.noise(len(truth))
    if canvas.chance(0.08):
        wild = canvas.rng.random(canvas.shape) < canvas.uniform(0.02, 0.4)
        values = np.where(wild, canvas.white(len(truth)), values if canvas.chance(0.6) else truth)
    return unit(values) if canvas.chance(0.85) else values, truth


def structure_tensors(canvas):
    """Outer products of the gradient of noisy stripes."""
    regions = canvas.regions(canvas.scale(18, 70) if canvas.chance(0.75) else 300, thin=0.1)
    truth = unit(canvas.table(canvas.axes, regions))
    phase = (truth * canvas.points).sum(0)
    if canvas.chance(0.5):
        width = canvas.scale(12, 40)
        bend = canvas.smooth(1, width)[0] * width * canvas.uniform(0.2, 0.8)
        slopes = np.stack([np.gradient(bend, step, axis=axis) for axis, step in enumerate(canvas.spacing)])
        phase, truth = phase + bend, unit(truth + slopes)
    image = np.sin(phase * canvas.uniform(0.5, 1.4)) + canvas.scale(0.3, 1.4) * canvas.white(1)
    image = canvas.blur(image, canvas.uniform(0.6, 1.4))[0]
    gradient = np.stack([np.gradient(image, step, axis=axis) for axis, step in enumerate(canvas.spacing)])
    return coordinates(outer(gradient)), unit(coordinates(outer(truth)))


def matrices(canvas):
    """Outer products of speckled vectors, or tensors with symmetric noise."""
    is_complex = canvas.chance(0.4)
    size = canvas.pick({2: 2, 3: 3, 4: 2, 6: 1.5, 9: 0.5} if is_complex else {2: 2, 3: 5, 5: 1})

    def number(draw, count):
        parts = draw(count * (1 + is_complex))
        return (parts[:count] + 1j * parts[count:]) / 2**0.5 if is_complex else parts

    truth = unit(number(lambda count: pattern(canvas, count), size))
    if canvas.chance(0.04):
        noisy = outer(truth)
    elif canvas.chance(0.8 if is_complex else 0.25):
        amplitude = number(canvas.white, 1) if canvas.chance(0.7) else 1
        noisy = outer(truth * amplitude + canvas.scale(0.2, 0.85) * number(canvas.noise, size))
    else:
        noise = number(canvas.noise, size * size).reshape(size, size, *canvas.shape)
        noisy = (
            outer(truth) * np.exp(canvas.chance(0.3) * 0.4 * canvas.white(1))
            + canvas.scale(0.06, 0.6) * (noise + noise.swapaxes(0, 1).conj()) / 2
        )
    if canvas.chance(0.4):
        # Brightness changes where the axis does.
        brightness = np.sin(abs(np.tensordot(3 * canvas.normal(size), truth, 1)) * canvas.uniform(0.5, 3))
        noisy = noisy * np.exp(
            canvas.uniform(0, 2) * brightness if canvas.chance(0.6) else canvas.table(1, canvas.regions())[0]
        )
    return coordinates(noisy), unit(coordinates(outer(truth)))


def field(canvas):
    """Noisy coordinates, their unit truth, and no guide."""
    values, truth = canvas.pick({directions: 59, structure_tensors: 21 * (canvas.axes > 1), matrices: 26})(canvas)
    if canvas.chance(0.06):
        # A user has shortened the values that are not to be trusted.
        wild = canvas.normal(*values.shape) * np.linalg.norm(values, axis=0).mean() / len(values) ** 0.5
        values = np.where(canvas.gaps(), canvas.scale(0.01, 0.4) * wild, values)
    return values.astype("f4"), truth.astype("f4"), None
