"""Drawing the descriptors that a codebook is learned from."""

from collections.abc import Callable, Sequence

import numpy as np

from hsm_rs._encoding.pictures import Described, Picture, Source, for_each_picture
from hsm_rs._runtime import progress_bar

#: An image gives about this many descriptors, within the bounds on the number of images that a
#: sample is spread over. Small images give fewer, so more of them are read.
_FROM_AN_IMAGE = 400
_LEAST_IMAGES, _MOST_IMAGES = 100, 500


def _scattered(parts: Sequence[np.ndarray], places: np.ndarray) -> np.ndarray:
    """Put the rows of `parts` at `places`. Stacking them first would copy them twice."""
    out = np.empty((len(places), parts[0].shape[1]), parts[0].dtype)
    first = 0
    for part in parts:
        out[places[first : first + len(part)]] = part
        first += len(part)
    return out


def sample_descriptors(
    images: Sequence[Source],
    describe: Callable[[Picture], Described],
    wanted: int,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Described, np.ndarray]:
    """Return about `wanted` descriptors, shuffled, and the marks of the images that gave them."""
    if not len(images):
        raise ValueError("X is empty. Give at least one image.")
    spread = min(max(wanted // _FROM_AN_IMAGE, _LEAST_IMAGES), _MOST_IMAGES, len(images))
    quota = -(-wanted // spread)

    def draw(picture: Picture) -> tuple[Described, tuple[int, int]]:
        positions, values = describe(picture)
        rows = np.random.default_rng([seed, picture.index]).permutation(len(values))[:quota]
        return Described(positions[rows], values[rows]), picture.marks()

    random = np.random.default_rng(seed)
    order = random.permutation(len(images)).tolist()
    parts = []
    marks = []
    total = 0
    with progress_bar("Sampling", verbose, total=wanted) as bar:
        for part, mark in for_each_picture(draw, images, order, n_jobs):
            parts += [part] if len(part.positions) else []
            marks.append(mark)
            total += len(part.positions)
            bar.update(len(part.positions))
            if total >= wanted:
                break
    if not parts:
        raise ValueError("No image has any descriptors, so there is nothing to learn from.")
    if len(lengths := {values.shape[1] for _, values in parts}) > 1:
        raise ValueError(f"The images' descriptors differ in length: {sorted(lengths)}.")
    places = np.argsort(random.permutation(total))
    sample = Described(*(_scattered(side, places) for side in zip(*parts, strict=True)))
    return sample, np.array(marks, np.uint64)
