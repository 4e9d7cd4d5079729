"""Regions of the layers of a pretrained network."""

import os
import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from hsm_rs._checks import check_choice, check_count, is_auto
from hsm_rs._encoding.blend import blend
from hsm_rs._encoding.image_encoder import Encode, ImageEncoder
from hsm_rs._encoding.joined import JoinedEncoder, check_weights
from hsm_rs._encoding.layout import Layout, LayoutSpec, pool_regions, region_shares
from hsm_rs._encoding.names import PRECISIONS, SYMMETRIES
from hsm_rs._encoding.network import local_folder
from hsm_rs._encoding.pictures import Picture, Source
from hsm_rs._encoding.symmetry import turned_back, turns
from hsm_rs._features import Features
from hsm_rs._region_features import RegionArray
from hsm_rs._runtime import job, serial_blas, thread_count
from hsm_rs._stored.rows import fits_in_memory
from hsm_rs._targets import Targets
from hsm_rs.io.images import View

#: The (N, d) pools of images before any scaling, by the hash of their pixels.
type KeptPools = dict[int, np.ndarray]


@dataclass(eq=False, repr=False)
class NetworkEncoder(JoinedEncoder):
    """Regions pooled from layers of a frozen timm network. It needs the extra `deep`.

    The first part along d stands for the whole image: the class token, or else the mean of the last
    layer. It lies in the largest region, and is zero in the others. A part for each layer follows,
    with the mean of its map over each region. Every such vector has unit length, before the parts
    are scaled by their weights. The features are signed, so they need the linear kernel.

    Parameters
    ----------
    model : str or path, default="vit_small_patch14_dinov2.lvd142m"
        A transformer or a convolutional network: timm's name for it, "hf-hub:OWNER/NAME", or a
        folder with its config.json and model.safetensors. Only `fit` reads it.
    layers : "auto" or sequence of int, default="auto"
        A transformer's blocks or a convolutional network's stages, early to late. The first is 0,
        and the last -1. "auto" is the blocks at half, three quarters and all of the depth, or the
        last three stages. Nothing after the last is kept or computed.
    size : int, default=224
        Each image is stretched to a square of this side. A crop would lose its edges.
    layout : Layout, str or array of boxes, default="hsm31"
        The regions, such as "hsm31" or the grids "1x1+2x2".
    weights : sequence of float, optional
        The share of the kernel of the whole image's vector, then of each layer. By default the
        former has 0.6. With 40 labelled images and four of the average class, they are learned.
    relate : bool, default=False
        Learn an R for each layer, and build it into that layer's features if validation prefers it
        to SPM. The classifier then needs none: give it ``relationship="identity"``.
    symmetry : {"none", "mirror", "any"}, default="none"
        Average over an image and its mirror image, or all eight flips and quarter turns. Each
        costs a pass through the network.
    precision : {"float32", "bfloat16", "auto"}, default="float32"
        Of the network's products. "auto" is bfloat16 on a processor with instructions for it.
    device : str, default="auto"
        A device of torch's, such as "cpu" or "cuda:1". "auto" is a GPU if there is one.
    n_jobs : int, default=-1
        Threads. Each decodes an image and runs it through the network.
    verbose : bool, default=False
        Show progress bars on a terminal.

    Attributes
    ----------
    network_ : Network
        Its architecture and weights, and in `layers` the numbers of the layers.
    weights_ : ndarray
        The parts' shares, which add up to 1.
    mixing_ : ndarray of shape (parts, N, N)
        What multiplies each part's regions. It is diagonal where they are matched by SPM.
    """

    model: str | os.PathLike[str] = "vit_small_patch14_dinov2.lvd142m"
    _: KW_ONLY
    layers: Sequence[int] | str = "auto"
    size: int = 224
    layout: LayoutSpec = "hsm31"
    weights: ArrayLike | None = None
    relate: bool = False
    symmetry: str = "none"
    precision: str = "float32"
    device: str = "auto"
    n_jobs: int | None = -1
    verbose: int = False

    sparse_output: ClassVar[bool] = False  # type: ignore[misc]
    _STATE = (*ImageEncoder._STATE, "network_", "weights_", "mixing_")

    def _share_pools(self, pools: KeptPools) -> None:
        """Keep pools in `pools`, and reuse those there. They are the same after any fit."""
        self._kept_pools = pools

    def _wanted_layers(self) -> list[int] | None:
        if is_auto(self.layers):
            return None
        layers = np.ravel(self.layers).tolist()
        if not layers or not all(isinstance(layer, Integral) for layer in layers):
            raise ValueError(f'layers must be "auto" or a list of integers, got {self.layers!r}.')
        return layers

    def _views(self) -> list[View]:
        size = self.network_.size if hasattr(self, "network_") else self.size
        return [View(True, check_count("size", size), square=True)]

    def _inspect(self, picture: Picture) -> None:
        picture.pixels(self._views()[0])

    def _learn(self, images: Sequence[Source]) -> np.ndarray:
        from hsm_rs._encoding.backbone import download, read_network

        if not len(images):
            raise ValueError("X is empty. Give at least one image.")
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(
                f"model must be a name or a folder, got a {type(self.model).__name__}."
            )
        self.layout_ = Layout(self.layout)
        size = check_count("size", self.size)
        layers = self._wanted_layers()
        folder = local_folder(self.model) or download(str(self.model))
        self.network_ = read_network(folder, size, layers)
        widths = self._widths()
        check_weights(self.weights, len(widths))
        self.region_shape_ = (len(self.layout_), sum(widths))
        self.mixing_ = np.array([np.eye(len(self.layout_))] * len(widths), np.float32)
        return np.zeros((0, 2), np.uint64)

    def _widths(self) -> list[int]:
        widths = [len(response) for response in self.network_.responses]
        return [widths[-1], *widths]

    def _balance(self, x: Features, targets: Targets | None) -> None:
        self.weights_, self.mixing_ = blend(
            job(self.n_jobs),
            x,
            targets,
            spans=self._spans(),
            weights=check_weights(self.weights, len(self.mixing_)),
            relate=bool(self.relate),
        )

    def _rescale(self, features: RegionArray) -> None:
        parts = list(zip(self._spans(), self.mixing_, strict=True))
        with serial_blas():
            for image in np.asarray(features):
                for span, mixing in parts:
                    image[:, span] = mixing @ image[:, span]

    def _finish(self, pooled: np.ndarray) -> None:
        """Turn one image's (N, d) pools into its features, in place."""
        for span in self._spans():
            pooled[:, span] /= np.linalg.norm(pooled[:, span], axis=1, keepdims=True).clip(1e-30)
        self._rescale(pooled[None])

    def _spread(self, picture: Picture, terms: np.ndarray) -> list[np.ndarray]:
        """Every step from a layer's map is linear, once the lengths of its pools are known.

        A class token sums up the last layer, whose places lie in the same space. So each of them
        is scored by the token's weights, as it is where their mean stands for the whole image.
        """
        from hsm_rs._encoding.backbone import backbone

        network = backbone(self.network_, self.device, self.precision)
        images = turns(picture.pixels(self._views()[0]), self.symmetry)
        passes = [network(pixels, thread_count(self.n_jobs)) for pixels in images]
        tokens = [one.token for one in passes if one.token is not None]
        is_largest = np.arange(len(terms)) == self.layout_.areas.argmax()
        heats = []
        for part, (span, mixing) in enumerate(zip(self._spans(), self.mixing_, strict=True)):
            maps = np.concatenate([one.maps[part - 1] for one in passes])
            turned, depth, height, width = maps.shape
            places = maps.reshape(turned, depth, -1)
            shares = region_shares(self.layout_, height, width)
            if not part:
                shares = np.outer(is_largest, np.full(height * width, 1 / (height * width)))
            pools = shares @ places.sum(axis=0).T
            if tokens and not part:
                pools = np.outer(is_largest, np.sum(tokens, axis=0))
            lengths = np.linalg.norm(pools, axis=1, keepdims=True).clip(1e-30)
            features = mixing @ (pools / lengths)
            slopes = mixing.T @ (terms[:, span] / np.where(features, features, np.inf)) / lengths
            by_place = np.einsum("pi,tpi->ti", shares, slopes @ places)
            heats += turned_back(list(by_place.reshape(turned, height, width)), self.symmetry)
        return heats

    def _compile(self) -> Encode:
        from hsm_rs._encoding.backbone import backbone

        check_choice("symmetry", self.symmetry, SYMMETRIES)
        check_choice("precision", self.precision, PRECISIONS)
        network = backbone(self.network_, self.device, self.precision)
        (view,) = self._views()
        whole, *spans = self._spans()
        largest = self.layout_.areas.argmax()
        caller = threading.get_ident()
        kept: KeptPools | None = getattr(self, "_kept_pools", None)

        def pool(image: np.ndarray, out: np.ndarray) -> None:
            # The caller's thread encodes only if no other does, as for one image.
            threads = thread_count(self.n_jobs) if threading.get_ident() == caller else 1
            out.fill(0)
            for pixels in turns(image, self.symmetry):
                maps, token = network(pixels, threads)
                out[largest, whole] += maps[-1].mean(axis=(0, 2, 3)) if token is None else token
                for span, layer in zip(spans, maps, strict=True):
                    out[:, span] += pool_regions(layer, self.layout_, channel_axis=1)[0]

        def encode(picture: Picture, out: np.ndarray) -> None:
            image = picture.pixels(view)
            with serial_blas():
                if kept is None:
                    pool(image, out)
                elif (key := xxh3_64_intdigest(image.data)) in kept:
                    out[:] = kept[key]
                else:
                    pool(image, out)
                    if fits_in_memory(2 * len(kept) * out.nbytes):
                        kept[key] = out.copy()
                self._finish(out)

        return encode
