"""How a class states what a model file keeps of it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hsm_rs._core import __version__

#: The classes that a model file may name. Those of other packages never enter.
SAVED_CLASSES: dict[str, type[Saved]] = {}


class Saved:
    """A dataclass whose fields are saved, with those of the attributes `_STATE` that it has."""

    _STATE: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("hsm_rs."):
            SAVED_CLASSES[cls.__name__] = cls


@dataclass(frozen=True, eq=False)
class Training(Saved):
    """How an estimator was trained. Whatever is not known is None.

    Attributes
    ----------
    n_images : int
        For an encoder, those that it encoded for the next step; not known after `fit` alone.
    seen : uint64 ndarray
        Marks of the content of the images that it learned from.
    features_mark : int
        A hash of some of the features that an encoder made, or that a later step learned from.
    source : str
        What the data set was, in one line.
    zero_based : bool
        How the indices of LIBSVM text were read.
    image_size : (width, height)
        Of the typical training image, for an encoder.
    version : str
        The version of hsm_rs that trained it.
    """

    n_images: int | None
    seen: np.ndarray | None = None
    features_mark: int | None = None
    source: str | None = None
    zero_based: bool | None = None
    image_size: tuple[int, int] | None = None
    version: str = __version__
