"""What our estimators on region features share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from hsm_rs._regions import Regions, check_regions


class Estimator(BaseEstimator):
    """Subclasses are dataclasses, so their constructors only store."""

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the previous model back if a fit fails or is interrupted halfway."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


class RegionEstimator(Estimator):
    """Validates X, and remembers its shape from `fit`."""

    def _accepts_negatives(self) -> bool:
        return getattr(self, "kernel", "linear") == "linear"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.positive_only = not self._accepts_negatives()
        return tags

    def _check_fit_input(self, X: Any, **options: Any) -> Regions:
        n_regions = getattr(self, "n_regions", None)
        signed = self._accepts_negatives()
        x = check_regions(X, signed=signed, n_regions=n_regions, n_jobs=self.n_jobs, **options)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = x.width
        self.region_shape_ = x.shape[1:]
        return x

    def _check_input(self, X: Any, fitted: str = "region_shape_", **options: Any) -> Regions:
        check_is_fitted(self, fitted)
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True, reset=False)
        like = (type(self).__name__, self.region_shape_)
        signed = self._accepts_negatives()
        return check_regions(X, signed=signed, like=like, n_jobs=self.n_jobs, **options)


class StatelessTransformer(TransformerMixin, RegionEstimator):
    """Learns nothing, so it also works without `fit`, and keeps the input's precision."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_stateless_input(self, X: Any) -> Regions:
        if hasattr(self, "region_shape_"):
            return self._check_input(X, keep_precision=True)
        return check_regions(
            X, signed=True, n_regions=self.n_regions, keep_precision=True, n_jobs=self.n_jobs
        )
