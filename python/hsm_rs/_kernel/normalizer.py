"""Power and norm normalisation of each region."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from hsm_rs import _core
from hsm_rs._checks import check_choice, check_number
from hsm_rs._estimator import StatelessTransformer
from hsm_rs._features import FeatureInput, Features, Matrix
from hsm_rs._region_features import RegionFeatures
from hsm_rs._runtime import job, require_memory


def check_normalisation(power: float, norm: str | None) -> _core.Normalisation:
    check_choice("norm", norm, ["l2", "l1", None])
    return _core.Normalisation(check_number("power", power, most=2), norm)


def normalised(run: _core.Job, x: Features, power: float, norm: str | None) -> Features:
    """Return a normalised copy of valid features."""
    require_memory(2 * x.values.nbytes, "The normalised features", "Transform fewer rows.")
    if x.pattern is None:
        out = replace(x, values=x.values.copy())
        ends = np.arange(1, len(x) * x.shape[1] + 1) * x.shape[2]
    else:
        starts, columns = x.pattern
        out = replace(x, values=x.values.copy(), pattern=(starts.copy(), columns.copy()))
        regions = columns // x.shape[2]
        ends = np.union1d(np.flatnonzero(regions[1:] != regions[:-1]) + 1, starts)
    check_normalisation(power, norm).apply(run, out.values, ends.astype(np.int64))
    return out


@dataclass(eq=False, repr=False)
class RegionNormalizer(StatelessTransformer):
    """Raise each value to a power, keeping its sign, then give each region a unit norm.

    It learns nothing, and keeps the form and precision of its input. An empty region stays zero.

    Parameters
    ----------
    power : float, default=0.5
        Each value is raised to this, keeping its sign.
    norm : {"l2", "l1", None}, default="l2"
        Each region is then divided by this norm.
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.

    Examples
    --------
    >>> RegionNormalizer().fit_transform([[[9, 16], [0, 0]]])
    array([[[0.6, 0.8],
            [0. , 0. ]]])
    """

    power: float = 0.5
    norm: str | None = "l2"
    _: KW_ONLY
    n_regions: int | None = None
    n_jobs: int | None = -1

    def fit(self, X: FeatureInput, y: object = None) -> Self:
        """Check the arguments, and remember the shape of X."""
        check_normalisation(self.power, self.norm)
        self._check_fit_input(X)
        return self

    def transform(self, X: FeatureInput) -> Matrix | RegionFeatures:
        """Return the normalised features."""
        x = self._check_stateless_input(X)
        out = normalised(job(self.n_jobs), x, self.power, self.norm)
        return x.like_input(out.matrix(), x.shape[1])
