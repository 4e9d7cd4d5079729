"""What the comparisons run on: Scene-15, and synthetic histograms where no data set is at hand."""

from functools import cached_property

import numpy as np
from scipy import sparse

import hsm_rs
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset


class Scenes:
    """One split of Scene-15, and what is made from it, on first use."""

    def __init__(self, folder):
        data = read_dataset(folder)
        self.folder, paths = folder, np.array(list(map(str, data.paths)))
        train, test = Protocol(train_per_class=100, seed=1).split(data)
        self.train, self.y = paths[train].tolist(), data.labels[train]
        self.test, self.y_test = paths[test].tolist(), data.labels[test]

    @cached_property
    def histograms(self):
        """Training and test features, 19% dense: hard votes from three scales, without PCA."""
        sift = hsm_rs.DenseSIFT(sizes=(4, 6, 8))
        encoder = hsm_rs.BagOfWords(
            descriptor=sift,
            assignment="hard",
            n_components=None,
            sparse_output=True,
            random_state=0,
        )
        return encoder.fit_transform(self.train), encoder.transform(self.test)

    @cached_property
    def pixels(self):
        return [hsm_rs.read_image(path) for path in self.train[::25]]

    @cached_property
    def descriptors(self):
        """Shuffled SIFT descriptors of textured patches."""
        points = np.vstack(
            [hsm_rs.DenseSIFT(sizes=[4], root=False).extract(p)[1] for p in self.pixels]
        )
        return np.random.default_rng(0).permutation(points[points.any(axis=1)])[:200_000]


def synthetic(n, regions, words, density, classes, separation, seed):
    """Return normalised histograms and labels. Every seed draws from the same classes.

    An image's word frequencies depend on a point in a latent space, drawn around its class's
    centre. Centres are `separation` times the noise apart on each axis, so classes overlap.
    """
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    basis = (world.normal(size=(64, words)) * 0.09).astype(np.float32)
    centres = world.normal(size=(classes, 64)) * separation
    y = random.permutation(n) % classes
    latent = (centres[y] + random.normal(size=(n, 64))).astype(np.float32)
    rates = np.exp(latent[:100] @ basis)
    rates /= rates.sum(axis=1, keepdims=True)
    tokens = next(m for m in range(1, 9 * words) if -np.expm1(-m * rates[:20]).mean() >= density)

    offsets, parts = np.repeat(np.arange(regions) * words, tokens), []
    for start in range(0, n, 100):
        cumulative = np.exp(latent[start : start + 100] @ basis).cumsum(axis=1)
        draws = random.random((len(cumulative), len(offsets)), np.float32) * cumulative[:, -1:]
        columns = (
            np.array([c[:-1].searchsorted(d) for c, d in zip(cumulative, draws, strict=True)])
            + offsets
        )
        columns, starts = (
            np.sort(columns.astype(np.int32)).ravel(),
            np.arange(0, draws.size + 1, len(offsets), dtype=np.int32),
        )
        part = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, starts), (len(draws), regions * words)
        )
        part.sum_duplicates()
        part.data = np.sqrt(part.data / np.float32(tokens))
        parts.append(part)
    return hsm_rs.RegionFeatures(sparse.vstack(parts, format="csr"), regions), y


def clouds(n, d, classes, kind, seed=0):
    """Return dense rows around their classes' centres, and labels. Every seed has the same centres.

    In the kind "like a network's", the variance falls as 1 / k along the axes of some rotation.
    """
    world, random = np.random.default_rng(1), np.random.default_rng([2, seed])
    separation = {"like a network's": 0.16, "overlapping": 0.13, "far apart": 0.6}[kind]
    y = random.permutation(n) % classes
    X = random.standard_normal((n, d), np.float32)
    X += (separation * world.standard_normal((classes, d), np.float32))[y]
    if kind == "like a network's":
        axes = np.linalg.qr(world.standard_normal((d, d), np.float32))[0]
        X = X @ (axes * 5 / np.sqrt(np.arange(1, d + 1, dtype=np.float32))[:, None])
    return X, y
