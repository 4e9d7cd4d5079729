"""Naive float64 versions of everything that the core does fast."""

import numpy as np
from scipy import ndimage

KERNELS = [
    ("chi2", None),
    ("hi", None),
    ("hellinger", None),
    ("linear", None),
    ("power_mean", -8.0),
    ("power_mean", -0.3),
]


def scalar_kernel(x, y, kernel, p=None):
    x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    if kernel == "linear":
        return x * y
    both = (x > 0) & (y > 0)
    x, y = np.where(both, x, 1), np.where(both, y, 1)
    formulas = {
        "chi2": lambda: 2 * x * y / (x + y),
        "hi": lambda: np.minimum(x, y),
        "hellinger": lambda: np.sqrt(x * y),
        "power_mean": lambda: ((x**p + y**p) / 2) ** (1 / p),
    }
    return formulas[kernel]() * both


def region_kernels(X, Y, kernel, p=None):
    """k(x_i^p, y_j^q), indexed [i, j, p, q]."""
    return np.array([scalar_kernel(x[None, :, None], Y[:, None], kernel, p).sum(-1) for x in X])


def gram(X, Y, R, kernel, p=None):
    return np.einsum("ijpq,pq->ij", region_kernels(X, Y, kernel, p), R)


def affinity(X, same, cross, kernel, p=None, weights=None):
    """Eq. 6, for 0/1 matrices of same-class and cross-class pairs."""
    pairs = 1 if weights is None else np.outer(weights, weights)
    same, cross = same * pairs, cross * pairs
    D = cross / cross.sum() - same / same.sum()
    return np.einsum("ijpq,ij->pq", region_kernels(X, X, kernel, p), D)


def centred_affinity(X, same, cross, kernel, p=None, weights=None):
    """Eq. 6 after the weighted mean image is taken off in the kernel's feature space."""
    weights = np.ones(len(X)) if weights is None else weights
    same, cross = (kind * np.outer(weights, weights) for kind in (same, cross))
    H = np.eye(len(X)) - weights / weights.sum()
    D = H.T @ (cross / cross.sum() - same / same.sum()) @ H
    return np.einsum("ijpq,ij->pq", region_kernels(X, X, kernel, p), D)


def svm_scores(X, y, R):
    """The training scores of the default SVMs under the linear kernel, by Newton's method."""
    mixed = np.einsum("pk,ipt->ikt", np.linalg.cholesky(R), X - X.mean(axis=0)).reshape(len(X), -1)
    variance = (mixed**2).sum(axis=1).mean()
    Z, C = np.c_[mixed, np.full(len(X), variance**0.5)], 10 / variance
    scores = np.zeros((len(X), y.max() + 1))
    for c, column in enumerate(scores.T):
        signs = np.where(y == c, 1.0, -1.0)
        for _ in range(30):
            short = signs * column < 1
            hessian = np.eye(Z.shape[1]) / (2 * C) + Z[short].T @ Z[short]
            column[:] = Z @ np.linalg.solve(hessian, Z[short].T @ signs[short])
            if np.array_equal(short, signs * column < 1):
                break
    return scores


def histograms(n, N=5, d=24, classes=3, seed=0, dtype=np.float32):
    """Sparse normalised histograms whose classes overlap, with their labels."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % classes
    topics = np.random.default_rng(99).gamma(1.0, size=(classes, 1, d))
    counts = random.poisson(0.12 * (topics[y] + random.gamma(1.0, size=(n, 1, d))), (n, N, d))
    X = np.sqrt(counts * random.uniform(0.5, 2, counts.shape))
    return (X / np.maximum(np.linalg.norm(X, axis=2, keepdims=True), 1e-9)).astype(dtype), y


def correlation(N, seed=0, rank=None):
    factor = np.random.default_rng(seed).normal(size=(N, rank or 2 * N))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return factor @ factor.T


def relative_error(actual, expected):
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)


def picture(height, width, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((height, width)), 1.5)
    return ((noise - noise.min()) / np.ptp(noise)).astype(np.float32)


def sift(image, step, size, root, contrast=0.005):
    sigma = size / 6
    blurred = ndimage.gaussian_filter(
        image.astype(float), sigma, mode="nearest", radius=int(np.ceil(4 * sigma))
    )
    dy, dx = np.gradient(blurred)
    angle = np.arctan2(dy, dx)[..., None] * 4 / np.pi
    distance = np.abs((angle - np.arange(8) + 4) % 8 - 4)
    planes = np.hypot(dx, dy)[..., None] * np.maximum(1 - distance, 0)
    offsets = np.arange(1 - size, size)
    for axis in (0, 1):
        planes = ndimage.convolve1d(planes, 1 - np.abs(offsets) / size, axis, mode="nearest")
    window = [np.exp(-0.5 * ((offsets / size - (i - 1.5)) / 2) ** 2).mean() for i in range(4)]
    positions, descriptors, side = [], [], 3 * size + 1
    for y in range(0, image.shape[0] - side + 1, step):
        for x in range(0, image.shape[1] - side + 1, step):
            bins = planes[y : y + side : size, x : x + side : size]
            raw = (bins * np.outer(window, window)[..., None]).ravel()
            values = np.zeros(128)
            if raw.sum() / side**2 > contrast:
                values = np.minimum(raw / np.linalg.norm(raw), 0.2)
                values = np.sqrt(values / values.sum()) if root else values / np.linalg.norm(values)
            descriptors.append(values)
            positions.append([(x + side / 2) / image.shape[1], (y + side / 2) / image.shape[0]])
    return np.array(positions), np.array(descriptors)


def hog(image, cell, block=2, orientations=9):
    image = image.astype(float)
    dy, dx = np.zeros((2, *image.shape))
    dy[1:-1], dx[:, 1:-1] = image[2:] - image[:-2], image[:, 2:] - image[:, :-2]
    bins = (np.degrees(np.arctan2(dy, dx)) % 180 // (180 / orientations))[..., None]
    votes = np.hypot(dx, dy)[..., None] * (bins == np.arange(orientations))
    rows, columns = np.array(image.shape) // cell
    cells = (
        votes[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell, -1).mean((1, 3))
    )
    blocks = np.array(
        [
            cells[y : y + block, x : x + block].ravel()
            for y, x in np.ndindex(rows - block + 1, columns - block + 1)
        ]
    )
    for limit in (0.2, 1):
        blocks = np.minimum(blocks / np.sqrt((blocks**2).sum(1, keepdims=True) + 1e-10), limit)
    return blocks


def color_stats(image, step, size):
    red, green, blue = np.moveaxis(image.astype(float), 2, 0)
    planes = np.array([(red + green + blue) / 3, (red - green) / 2, (red + green - 2 * blue) / 4])
    side, descriptors = 2 * size, []
    for y in range(0, image.shape[0] - side + 1, step):
        for x in range(0, image.shape[1] - side + 1, step):
            cells = planes[:, y : y + side, x : x + side].reshape(3, 2, size, 2, size)
            descriptors.append(np.stack([cells.mean((2, 4)), cells.std((2, 4)) ** 0.5], -1).ravel())
    return np.array(descriptors)


def foreground(image, positions):
    red, green, blue = np.moveaxis(image.astype(float), 2, 0)
    colours = np.dstack([(red + green + blue) / 3, (red - green) / 2, (red + green) / 4 - blue / 2])
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) < 0.12 * n for n in red.shape)
    rim = colours[::3, ::3][down[::3, None] | across[::3]]
    precision = np.linalg.inv(np.cov(rim.T, bias=True) + np.diag([6e-3, 1e-3, 5e-4]))
    x, y = (positions * red.shape[::-1] + 0.25).astype(int).T
    around = [colours[y + i, x + j] for i in (-1, 1) for j in (-1, 1)]
    offsets = np.mean(around, axis=0) - rim.mean(axis=0)
    return 0.01 + np.einsum("ia,ab,ib->i", offsets, precision, offsets)


def squared_distances(points, words):
    return ((points[:, None].astype(float) - words) ** 2).sum(-1)


def posteriors(points, weights, means, variances):
    z = (points[:, None].astype(float) - means) / np.sqrt(variances)
    logs = np.log(weights) - 0.5 * (z**2 + np.log(variances)).sum(-1)
    shares = np.exp(logs - logs.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True), z


def fisher_vector(points, weights, means, variances):
    shares, z = posteriors(points, weights, means, variances)
    first = np.einsum("ik,ikt->kt", shares, z) / np.sqrt(weights)[:, None]
    second = np.einsum("ik,ikt->kt", shares, z**2 - 1) / np.sqrt(2 * weights)[:, None]
    return np.concatenate([first, second]).ravel() / max(len(points), 1)


def by_region(boxes, positions, descriptors, encode):
    inside = ((positions[:, None] >= boxes[:, :2]) & (positions[:, None] < boxes[:, 2:])).all(-1)
    return np.array([encode(descriptors[rows]) for rows in inside.T])


def normalised(X, power=0.5):
    X = np.sign(X) * np.abs(X.astype(float)) ** power
    return X / np.maximum(np.linalg.norm(X, axis=-1, keepdims=True), 1e-300)
