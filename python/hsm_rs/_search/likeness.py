"""How alike two small grey pictures are, once a slight crop of either has been undone.

Each axis has a shift and a stretch, which Gauss-Newton steps find from coarse to fine. The likeness
is then the cosine between the pictures' slopes, each brought to about unit length. So every part
counts alike, and a shared horizon or a dark blob on white is not enough.
"""

import numpy as np

from hsm_rs._kernel.exact import inverse_norms

#: The side of a thumbnail, to which every picture is stretched.
SIDE = 64
#: The samples along each side at each step of the search, and for the result.
_STEPS, _FINEST = (8, 8, 12, 12, 20, 32), 48
#: A pair is given up once its slopes agree less than this, in the steps after the second.
_HOPELESS = 0.45
#: The share of each side that is compared, and the largest shift and stretch.
_SPAN, _REACH = 0.84, np.array([0.12, 0.3] * 2, np.float32)
#: A slope of less, in grey levels from one sample to the next, is mostly noise.
_FAINT = 1.5

_PIXELS = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE - 0.5


def _places(count: int) -> np.ndarray:
    return np.linspace(-_SPAN / 2, _SPAN / 2, count, dtype=np.float32)


def _sampled(pictures: np.ndarray, warps: np.ndarray, count: int) -> np.ndarray:
    """Return a smoothed grid of each picture. A warp is the shift and stretch of x, then of y."""
    places = warps[:, ::2, None] + (1 + warps[:, 1::2, None]) * _places(count)
    distances = (places[..., None] - _PIXELS) * (count / (0.6 * _SPAN))
    weights = np.exp(-0.5 * np.minimum(distances * distances, 100))
    weights /= weights.sum(axis=-1, keepdims=True)
    return np.asarray(weights[:, 1] @ pictures @ weights[:, 0].mT)


def _cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    return np.asarray(np.vecdot(a, b) * inverse_norms(np.vecdot(a, a) * np.vecdot(b, b)))


def _slopes(grids: np.ndarray) -> np.ndarray:
    across, down = np.diff(grids[:, 1:], axis=2), np.diff(grids[:, :, 1:], axis=1)
    lengths = np.sqrt(across * across + down * down + _FAINT**2)
    return np.stack([across / lengths, down / lengths], axis=1)


def _standardised(grids: np.ndarray) -> np.ndarray:
    centred = grids - grids.mean(axis=(1, 2), keepdims=True)
    return np.asarray(centred / (centred.std(axis=(1, 2), keepdims=True) + 1e-3))


def _correction(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the change of warp that brings the grids `a` closest to `b`, whatever their tone."""
    a, b = _standardised(a), _standardised(b)
    places = _places(a.shape[1])
    down, across = np.gradient((a + b) / 2, places[1] - places[0], axis=(1, 2))
    effects = np.stack([across, across * places, down, down * places[:, None]], axis=1)
    effects = effects.reshape(len(a), 4, -1)
    normal = effects @ effects.mT
    ridge = 1e-3 * normal.trace(axis1=1, axis2=2)[:, None, None] / 4 + 1e-6
    pulls = effects @ (b - a).reshape(len(a), -1, 1)
    return np.linalg.solve(normal + ridge * np.eye(4, dtype=np.float32), pulls)[..., 0]


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return up to 1 for each pair of thumbnails, of shape (n, SIDE, SIDE); 0 if it is hopeless."""
    result = np.zeros(len(first))
    pairs = np.arange(len(first))
    warps = np.zeros((len(first), 4), np.float32)
    for step, count in enumerate([*_STEPS, _FINEST]):
        a = _sampled(first[pairs].astype(np.float32), warps / 2, count)
        b = _sampled(second[pairs].astype(np.float32), -warps / 2, count)
        agreement = _cosines(_slopes(a), _slopes(b))
        if step == len(_STEPS):
            result[pairs] = agreement
            break
        goes_on = (agreement >= _HOPELESS) | (step < 2)
        if not goes_on.any():
            break
        pairs = pairs[goes_on]
        warps = np.clip(warps[goes_on] + _correction(a[goes_on], b[goes_on]), -_REACH, _REACH)
    return result
