"""Region features as the flat rows that other libraries take."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hsm_rs._estimator import StatelessTransformer
from hsm_rs._features import FeatureInput, Matrix, column_names


@dataclass(eq=False, repr=False)
class Flatten(StatelessTransformer):
    """Turn (n, N, d) features into (n, N * d) rows, region after region, without a copy.

    Sparse features become a CSR matrix. `n_jobs` is as in `hsm_kernel`.

    Examples
    --------
    >>> Flatten().fit_transform(np.ones((5, 2, 3))).shape
    (5, 6)
    """

    _: KW_ONLY
    n_jobs: int | None = -1

    def fit(self, X: FeatureInput, y: object = None) -> Self:
        """Remember the shape of X."""
        self._check_fit_input(X, flat_regions=1)
        return self

    def transform(self, X: FeatureInput) -> Matrix:
        """Return the flat rows."""
        return self._check_stateless_input(X, flat_regions=1).matrix()

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return a name for each column, such as "region2_17"."""
        check_is_fitted(self, "region_shape_")
        return column_names(*self.region_shape_)
