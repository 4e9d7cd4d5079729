"""Local descriptors on regular grids."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs import _core
from hsm_rs._checks import check_count, check_number
from hsm_rs._encoding.pictures import Described, Picture, check_described
from hsm_rs._encoding.symmetry import standard_turn, turns
from hsm_rs._estimator import Estimator
from hsm_rs._runtime import job, require_memory
from hsm_rs.io.images import ImageError, ImageLike, View, original_size


def planes_of(pixels: np.ndarray) -> np.ndarray:
    """Return the (channels, H, W) pixels that the core describes: grey, or opponent colours."""
    if pixels.ndim == 2:
        return pixels[None]
    planes = np.empty((3, *pixels.shape[:2]), np.float32)
    _core.opponent_planes(pixels, planes)
    return planes


def _extract(core: _core.Descriptor, planes: np.ndarray, run: _core.Job | None) -> Described:
    count, length = core.shape(planes)
    require_memory(4 * count * length, "The descriptors", "Lower max_size or raise step.")
    described = Described(np.empty((count, 2), np.float32), np.empty((count, length), np.float32))
    core.extract(run, planes, *described)
    return described


class Descriptor(Estimator):
    """Describes patches of an image, and learns nothing.

    For your own, subclass it and implement `describe`. Give it the attribute ``color = True`` if it
    needs RGB. As in scikit-learn, a constructor only stores its arguments.

    Examples
    --------
    >>> class Rows(Descriptor):
    ...     def describe(self, pixels):
    ...         heights = np.linspace(0, 1, len(pixels))
    ...         return np.c_[np.full_like(heights, 0.5), heights], pixels[:, :4]
    >>> Rows().extract(np.eye(32))[1].shape
    (32, 4)
    """

    def describe(self, pixels: np.ndarray) -> tuple[ArrayLike, ArrayLike | None]:
        """Return what `extract` does, from pixels as `read_image` gives them. Threads call it."""
        raise NotImplementedError

    def _view(self, max_size: int | None, min_size: int | None = None) -> View:
        return View(bool(getattr(self, "color", False)), max_size, min_size)

    def _pixels(self, picture: Picture, view: View) -> np.ndarray:
        return picture.pixels(view)

    def _in_core(self, symmetry: str) -> _core.Descriptor | None:
        """Return the core's descriptor with this symmetry, if it has one."""
        return None

    def _describe(
        self,
        pixels: np.ndarray,
        symmetry: str = "none",
        length: int | None = None,
        run: _core.Job | None = None,
    ) -> Described:
        if core := self._in_core(symmetry):
            planes = planes_of(pixels)
            return _extract(core, standard_turn(planes[0], symmetry)(planes), run)
        images = map(np.ascontiguousarray, turns(pixels, symmetry))
        parts = [check_described(*self.describe(image), length) for image in images]
        found = [part for part in parts if len(part.positions)] or parts
        return Described(*map(np.concatenate, zip(*found, strict=True)))

    def extract(
        self, image: ImageLike, *, max_size: int | None = 640, n_jobs: int | None = -1
    ) -> Described:
        """Describe one image.

        Parameters
        ----------
        image : path, PIL image or array
        max_size : int or None
            A longer side is scaled down to this first.
        n_jobs : int
            Threads, which take a scale each.

        Returns
        -------
        positions : float32 ndarray of shape (m, 2)
            The patches' centres (x, y), in [0, 1] from the top left.
        descriptors : float32 ndarray of shape (m, length)
        """
        pixels = self._pixels(Picture(image), self._view(max_size))
        return self._describe(pixels, run=job(n_jobs))


class BuiltInDescriptor(Descriptor):
    """A descriptor that the core computes."""

    def _compiled(self, symmetry: str = "none") -> _core.Descriptor:
        raise NotImplementedError

    def _in_core(self, symmetry: str) -> _core.Descriptor | None:
        return self._compiled(symmetry)

    def _pixels(self, picture: Picture, view: View) -> np.ndarray:
        pixels = picture.pixels(view)
        least = self._compiled().minimum_side
        size = pixels.shape[1::-1]
        if min(size) < least:
            original = original_size(cast(ImageLike, picture.source))
            scaled = "" if original == size else " ({} x {} once scaled)".format(*size)
            raise ImageError(
                f"The image is {original[0]} x {original[1]} pixels{scaled}, but one descriptor "
                f"needs at least {least} x {least}. Leave it out."
            )
        return pixels

    def describe(self, pixels: np.ndarray) -> Described:
        return self.extract(pixels, max_size=None, n_jobs=1)


@dataclass(eq=False, repr=False)
class DenseSIFT(BuiltInDescriptor):
    """SIFT on a grid at several scales, with VLFeat's flat window and order of values.

    Parameters
    ----------
    step : int, default=4
        Pixels between patches.
    sizes : sequence of int, default=(2, 3, 5, 8, 12)
        Pixels in a side of a bin; a patch is 4 x 4 bins. Sizes that an image cannot hold are left
        out; it must hold the smallest, which takes 3 * size + 1 pixels.
    root : bool, default=True
        RootSIFT: the square root of the L1-normalised descriptor.
    color : bool, default=False
        Describe three opponent colour channels, for 384 values instead of 128.
    smoothing : float, default=1 / 6
        Each scale is blurred by this times its size.
    contrast_threshold : float, default=0.005
        A patch whose mean gradient is lower gets a descriptor of zeros.

    Examples
    --------
    >>> positions, descriptors = DenseSIFT(step=8, sizes=[4]).extract(np.eye(32))
    >>> positions.shape, descriptors.shape
    ((9, 2), (9, 128))
    """

    step: int = 4
    sizes: Sequence[int] = (2, 3, 5, 8, 12)
    _: KW_ONLY
    root: bool = True
    color: bool = False
    smoothing: float = 1 / 6
    contrast_threshold: float = 0.005

    def _compiled(self, symmetry: str = "none") -> _core.Descriptor:
        return _core.Descriptor.sift(
            check_count("step", self.step),
            [check_count("sizes", size) for size in np.ravel(self.sizes)],
            check_number("smoothing", self.smoothing, zero=True),
            check_number("contrast_threshold", self.contrast_threshold, zero=True),
            bool(self.root),
            symmetry,
        )


@dataclass(eq=False, repr=False)
class HOG(BuiltInDescriptor):
    """Histograms of oriented gradients: each block of cells is one descriptor.

    The values equal scikit-image's `hog` with L2-Hys blocks.

    Parameters
    ----------
    cell_size : int, default=8
        Pixels in a side of a cell, and between blocks. The SSH poster's settings are 8, 6 and 4.
    block_size : int, default=2
        Cells in a side of a block.
    orientations : int, default=9
        Bins over half a turn.

    Examples
    --------
    >>> HOG(cell_size=8).extract(np.eye(32))[1].shape
    (9, 36)
    """

    cell_size: int = 8
    _: KW_ONLY
    block_size: int = 2
    orientations: int = 9

    def _compiled(self, symmetry: str = "none") -> _core.Descriptor:
        names = ("cell_size", "block_size", "orientations")
        return _core.Descriptor.hog(*(check_count(name, getattr(self, name)) for name in names))

    def _in_core(self, symmetry: str) -> _core.Descriptor | None:
        # A quarter turn need not take one of its orientations to another.
        return self._compiled() if symmetry == "none" else None


@dataclass(eq=False, repr=False)
class ColorStats(BuiltInDescriptor):
    """The colours of patches: 24 values, which say what SIFT and HOG leave out.

    A patch is 2 x 2 cells. For each of three opponent channels (grey, red against green, yellow
    against blue), each cell gives its mean and the square root of its standard deviation.

    Parameters
    ----------
    step : int, default=5
        Pixels between patches.
    sizes : sequence of int, default=(4, 10)
        Pixels in a side of a cell. Sizes that an image cannot hold are left out; it must hold the
        smallest, which takes twice as many pixels.

    Examples
    --------
    >>> ColorStats(step=8, sizes=[4]).extract(np.ones((32, 32, 3)))[1].shape
    (16, 24)
    """

    step: int = 5
    sizes: Sequence[int] = (4, 10)

    color: ClassVar[bool] = True

    def _compiled(self, symmetry: str = "none") -> _core.Descriptor:
        sizes = [check_count("sizes", size) for size in np.ravel(self.sizes)]
        return _core.Descriptor.color(check_count("step", self.step), sizes, symmetry)
