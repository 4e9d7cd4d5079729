"""Drawing the descriptors that a codebook is learned from."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hsm_rs._runtime import progress_bar
from hsm_rs.encoding.inputs import for_each_image

#: The sample is spread over about this many images, or over more if they are small.
_IMAGES = 500
Described = tuple[np.ndarray, np.ndarray]


def sample_descriptors(
    images: Sequence[Any],
    describe: Callable[[Any], Described],
    wanted: int,
    seed: int,
    n_jobs: int | None,
    verbose: bool | int,
) -> Described:
    """Return about `wanted` positions and descriptors, shuffled; fewer if there are no more."""
    if not len(images):
        raise ValueError("images is empty.")
    quota = -(-wanted // min(len(images), _IMAGES))

    def draw(image: Any, index: int) -> Described:
        positions, values = describe(image)
        rows = np.random.default_rng([seed, index]).permutation(len(values))[:quota]
        return positions[rows], values[rows]

    random, parts, total = np.random.default_rng(seed), [], 0
    with progress_bar("Sampling", verbose, total=wanted) as bar:
        for part in for_each_image(draw, images, random.permutation(len(images)).tolist(), n_jobs):
            parts += [part] if len(part[0]) else []
            total += len(part[0])
            bar.update(len(part[0]))
            if total >= wanted:
                break
    if not parts:
        return np.empty((0, 2)), np.empty((0, 0))
    if len(lengths := {values.shape[1] for _, values in parts}) > 1:
        raise ValueError(f"The images' descriptors differ in length: {sorted(lengths)}.")
    order = random.permutation(total)
    positions, values = (np.vstack(side)[order] for side in zip(*parts, strict=True))
    return positions, values
