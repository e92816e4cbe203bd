"""Random geometry and texture on a grid of one, two or three axes. Arrays have their channels first."""

import math

import numpy as np


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=0), 1e-20)


class Canvas:
    """A grid with a random generator. Lengths are in units of the shortest step."""

    def __init__(self, rng, shape, spacing):
        self.rng, self.shape, self.spacing, self.axes = rng, shape, spacing, len(shape)
        self.lines = [np.arange(size, dtype="f4") * step for size, step in zip(shape, spacing, strict=True)]
        self.points = np.stack(np.meshgrid(*self.lines, indexing="ij"))
        self.extent = np.multiply(shape, spacing)
        # Volumes are drawn small, and sequences have room for long runs.
        self.zoom = {1: 2.0, 2: 1.0, 3: 0.55}[self.axes]

    def chance(self, probability):
        return self.rng.random() < probability

    def uniform(self, low, high):
        return self.rng.uniform(low, high)

    def scale(self, low, high):
        """A log-uniform number."""
        return math.exp(self.rng.uniform(math.log(low), math.log(high)))

    def pick(self, options):
        """A key of `options`, with a probability in proportion to its value."""
        odds = np.array(list(options.values()))
        return list(options)[self.rng.choice(len(odds), p=odds / odds.sum())]

    def normal(self, *shape):
        return self.rng.standard_normal(shape, dtype="f4")

    def white(self, channels):
        return self.normal(channels, *self.shape)

    def table(self, channels, regions):
        """A random vector for each region."""
        return self.normal(channels, regions.max() + 1)[:, regions]

    def along_axes(self, values, matrices):
        for matrix in matrices:
            values = np.tensordot(values, matrix.astype("f4"), (1, 1))
        return values

    def bumps(self, line, centres, width):
        return np.exp(np.maximum(-0.5 * ((line[:, None] - centres) / width) ** 2, -20))

    def smooth(self, channels, width):
        """Noise of unit variance, as if white noise were blurred over `width`."""
        matrices = []
        for line, step in zip(self.lines, self.spacing, strict=True):
            stride = step * max(1, int(1.2 * width / step))
            margin = stride * (math.ceil(2 * width / stride) + self.rng.integers(stride // step) * step / stride)
            matrix = self.bumps(line, np.arange(-margin, line[-1] + margin + stride, stride), width)
            matrices.append(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))
        return self.along_axes(self.normal(channels, *(matrix.shape[1] for matrix in matrices)), matrices)

    def fractal(self, channels, finest=0.6):
        widths = finest * self.uniform(1, 1.5) * 2.5 ** np.arange(4)
        sizes = unit(widths ** self.uniform(-0.2, 1.0))
        return sum(float(size) * self.smooth(channels, width) for size, width in zip(sizes, widths, strict=True))

    def blur(self, values, width):
        matrices = [self.bumps(line, line, width) for line in self.lines]
        return self.along_axes(values, [matrix / matrix.sum(1, keepdims=True) for matrix in matrices])

    def coarsen(self, values, stride):
        """Sample every `stride`, and interpolate linearly back."""
        matrices = []
        for line in self.lines:
            knots = np.arange(-self.uniform(0, stride), line[-1] + stride, stride)
            down = self.bumps(knots, line, stride * 0.35)
            matrices.append(
                np.maximum(1 - abs(line[:, None] - knots) / stride, 0) @ (down / down.sum(1, keepdims=True))
            )
        return self.along_axes(values, matrices)

    def displace(self, labels, distance, width):
        moved = self.points + distance * self.smooth(self.axes, width)
        pairs = zip(moved, self.spacing, self.shape, strict=True)
        return labels[tuple(np.rint(axis / step).astype(int).clip(0, size - 1) for axis, step, size in pairs)]

    def noise(self, channels):
        """Mostly white, and sometimes correlated, heavy-tailed or uneven."""
        noise = self.smooth(channels, self.uniform(0.4, 1.3)) if self.chance(0.12) else self.white(channels)
        if self.chance(0.1):
            freedom = self.uniform(1.5, 5)
            shape = self.shape if self.chance(0.5) else noise.shape
            noise = 0.8 * noise / np.sqrt(self.rng.chisquare(freedom, shape) / freedom).astype("f4")
        return noise * np.exp(self.uniform(0, 0.6) * self.smooth(1, 14)) if self.chance(0.12) else noise

    def rotation(self):
        return np.linalg.qr(self.normal(self.axes, self.axes))[0]

    def place(self, margin=0.0, count=1):
        return self.rng.uniform(-margin, self.extent + margin, (count, self.axes)).astype("f4").T

    def regions(self, size=None, thin=0.45):
        """Region numbers. Regions are about `size` across, and thin structures cross them with probability `thin`."""
        size = self.zoom * (size or (self.scale(14, 60) if self.chance(0.75) else self.scale(6, 100)))
        points = self.points
        if self.chance(0.65):
            points = points + self.uniform(0, 2.5) * self.smooth(self.axes, self.scale(3, 10))
        if self.chance(0.15):
            points = points + self.scale(0.3, 1.5) * self.smooth(self.axes, self.scale(1, 2.5))
        draw = self.pick({self.cells: 3, self.leaves: 3, self.parcels: 1.3, self.blobs: 1.7, self.objects: 1})
        regions = draw(points.reshape(self.axes, -1), size).reshape(self.shape)
        if self.chance(thin):
            for _ in range(self.rng.integers(1, 4)):
                regions[self.stroke(points if self.chance(0.3) else self.points)] = regions.max() + 1
        return regions

    def count(self, size):
        return int(np.clip(np.prod(self.extent / size + 0.5), 2, 150))

    def cells(self, points, size):
        metric = self.rotation() * np.exp(self.normal(self.axes, 1) * 0.4 * self.chance(0.4))
        seeds = metric @ self.place(size / 4, self.count(size))
        return ((metric @ points).T @ seeds - 0.5 * (seeds**2).sum(0)).argmax(1)

    def leaves(self, points, size, cover=1.5):
        regions, upright = np.zeros(points.shape[1], int), self.chance(0.25)
        for number in range(1, 1 + max(1, min(60, int(cover * self.count(size))))):
            radii = size * self.scale(0.25, 1.1) * np.exp(0.4 * self.normal(self.axes, 1))
            local = abs(
                ((np.eye(self.axes, dtype="f4") if upright else self.rotation()) / radii) @ (points - self.place(4))
            )
            regions[((local**2).sum(0) if self.chance(0.45) else local.max(0)) < 1] = number
        return regions

    def objects(self, points, size):
        return self.leaves(points, size / 2, self.scale(0.03, 0.4))

    def parcels(self, points, size):
        """Boxes, cut again and again."""
        points = points if self.chance(0.5) else self.rotation() @ points
        regions, pending, number = np.zeros(points.shape[1], int), [np.arange(points.shape[1])], 0
        while pending:
            members = pending.pop()
            spans = np.ptp(points.take(members, 1), axis=1) if len(members) else np.zeros(1)
            if spans.max() < size * self.scale(0.9, 2.5) or number > 150:
                regions[members], number = number, number + 1
                continue
            along = points[(spans * self.rng.uniform(0.5, 1, self.axes)).argmax(), members]
            below = along < along.min() + np.ptp(along) * self.uniform(0.25, 0.75)
            pending += [members[below], members[~below]]
        return regions

    def blobs(self, points, size):
        count = self.rng.integers(2, 7)
        heights = self.smooth(count, size / 3.5) + self.uniform(0, 0.25) * self.smooth(count, max(1, size / 12))
        return heights.argmax(0).reshape(-1)

    def stroke(self, points, widest=4):
        """A line, an arc or a pole; in a volume, a sheet or a tube."""
        half_width, flat = max(0.5, self.scale(0.4, widest)), points.reshape(self.axes, -1)
        frame = np.eye(self.axes)[self.rng.permutation(self.axes)] if self.chance(0.25) else self.rotation()
        local = frame @ (flat - self.place())
        across = local[0]
        if self.chance(0.35):
            radius = self.scale(8, 80)
            across = np.sqrt((local[0] - radius) ** 2 + (local[1:] ** 2).sum(0)) - radius
        if self.axes == 3 and self.chance(0.5):
            across = np.hypot(across, local[1]) / 1.5
        length = self.scale(8, 50) if self.chance(0.3) else np.inf
        return ((abs(across) < half_width) & (abs(local[-1]) < length)).reshape(self.shape)

    def picture(self, channels):
        """Something like a photograph: objects of many sizes, with shading, texture and soft edges."""
        regions = self.regions()
        image = self.table(channels, regions) * self.scale(0.3, 1)
        for _ in range(self.rng.integers(0, 3)):
            details = self.regions(self.scale(4, 20), thin=0.7)
            shown = self.rng.random(regions.max() + 1)[regions] < self.uniform(0.2, 0.9)
            image = image + self.scale(0.1, 0.8) * self.table(channels, details) * shown
        if self.chance(0.5):
            shading = self.smooth(channels, self.scale(5, 25))
        else:
            shading = sum(self.table(channels, regions) * (axis - axis.mean()) for axis in self.points) / 50
        image = image + self.scale(0.08, 1) * shading
        if self.chance(0.7):
            image = image + self.scale(0.03, 0.5) * self.fractal(channels) * self.table(1, regions) ** 2 / 1.5
        return self.blur(image, self.uniform(0.3, 1.2)) if self.chance(0.5) else image

    def gaps(self):
        """Places to mask or to leave without information."""
        if self.chance(0.3):
            return self.rng.random(self.shape) < self.uniform(0.02, 0.6)
        return self.smooth(1, self.scale(1.5, 12))[0] > self.uniform(0.2, 1.6)
