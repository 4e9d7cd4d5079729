"""Each recipe's encoder, and how options apply to those that are unions."""

from collections.abc import Mapping
from functools import partial

from sklearn.base import clone

from hsm_rs._checks import check_count
from hsm_rs._encoding.codebook_encoder import CodebookEncoder
from hsm_rs._encoding.descriptors import ColorStats, DenseSIFT
from hsm_rs._encoding.encoders import VLAD, BagOfWords, FisherVector, SparseCoding
from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.network_encoder import NetworkEncoder
from hsm_rs._encoding.union import EncoderUnion
from hsm_rs._errors import InputError, Option

# Plain objects have faint textures, which the default threshold drops.
_texture = partial(DenseSIFT, contrast_threshold=0.002)


def _fast() -> EncoderUnion:
    """Each part has a codebook of its own. Only coarse shapes have a left and a right."""
    words = partial(BagOfWords, symmetry="mirror", softness=0.4, max_samples=40_000, max_iter=8)
    words = partial(words, max_size=256, min_size=128)
    shape = partial(words, n_components=32)
    color = partial(words, whiten=0.75)
    parts = {
        "fine": shape(512, descriptor=_texture(step=4, sizes=(2,))),
        "object": shape(1024, descriptor=_texture(step=8, sizes=(2, 4, 8)), foreground=True),
        "coarse": shape(512, descriptor=DenseSIFT(step=8, sizes=(6, 10)), symmetry="none"),
        "color": color(1024, descriptor=ColorStats(6, (1, 3)), foreground=True),
        "backdrop": color(512, descriptor=ColorStats(8, (1, 3))),
    }
    return EncoderUnion(list(parts.items()), sparse_output=True)


def _best() -> EncoderUnion:
    """Fisher vectors of the same kinds. One part for colour sees both object and backdrop."""
    gaussians = partial(FisherVector, symmetry="mirror", max_samples=40_000, max_iter=10)
    gaussians = partial(gaussians, normalize_words=True)
    shape = partial(gaussians, max_size=300, min_size=128, word_floor=0.3)
    placed = partial(shape, n_components=62, coordinates=0.5)
    parts = {
        "fine": placed(96, descriptor=_texture(step=4, sizes=(2, 3))),
        "object": shape(128, descriptor=_texture(step=8, sizes=(2, 3, 4, 6, 8)), foreground=True),
        "coarse": placed(128, descriptor=DenseSIFT(8, (4, 6, 10, 16)), symmetry="none", mirror=0.3),
        "color": gaussians(128, descriptor=ColorStats(2, (1, 3)), max_size=128, min_size=64),
    }
    return EncoderUnion(list(parts.items()), weigh_regions=True)


_ENCODERS: dict[str, ImageEncoder] = {
    "fast": _fast(),
    "best": _best(),
    "deep": NetworkEncoder(relate=True, precision="auto"),
    "bow": BagOfWords(sparse_output=True),
    "sparse-ssh": SparseCoding(max_size=300, norm=None),
    "fisher": FisherVector(),
    "vlad": VLAD(normalize_words=True),
}
#: What `NetworkEncoder` calls these options of a recipe.
_NETWORK_NAMES = {"network": "model", "max_size": "size"}


def _resize(parts: list[CodebookEncoder], max_size: object) -> None:
    """Give the first part `max_size`, and keep all other sizes in proportion to it."""
    if max_size is None:
        for part in parts:
            part.max_size = None
        return
    ratio = check_count("max_size", max_size) / (parts[0].max_size or 1)
    for part in parts:
        part.max_size = part.max_size and max(round(ratio * part.max_size), 1)
        part.min_size = part.min_size and max(round(min(ratio, 1) * part.min_size), 1)


def _with_options(union: EncoderUnion, options: dict[str, object]) -> ImageEncoder:
    """Give each option to the parts that it suits."""
    own = {name: options.pop(name) for name in options.keys() & union.get_params().keys()}
    parts = [part for _, part in union.encoders]
    colors = [pair for pair in union.encoders if isinstance(pair[1].descriptor, ColorStats)]
    shapes = parts[: -len(colors)]
    if "max_size" in options:
        _resize(parts, options.pop("max_size"))
    descriptor = options.pop("descriptor", "sift")
    has_words = options.get("codebook") is not None
    if descriptor == "color-sift" and not has_words:
        for part in shapes:
            part.set_params(descriptor__color=True, n_components="auto")
    elif descriptor != "sift" or has_words:  # one part takes the place of those for each scale
        shapes = [shapes[0].set_params(descriptor=descriptor, symmetry="none", n_components="auto")]
        union.encoders = [("shape", shapes[0]), *colors]

    is_color = descriptor == "color" or isinstance(descriptor, ColorStats)
    if is_color or descriptor == "precomputed" or has_words:
        # Colour would come twice, or has no pixels or no words: one encoder is left.
        return shapes[0].set_params(**{"sparse_output": union.sparse_output} | options | own)
    for part in shapes:
        part.set_params(**options)
    options.pop("n_components", None)  # colour has few values as it is
    for _, part in colors:
        part.set_params(**options)
    return union.set_params(**own)


def recipe_encoder(name: str, options: Mapping[str, object]) -> ImageEncoder:
    """Return the unfitted encoder of the recipe `name`, with `options` as its arguments."""
    encoder = clone(_ENCODERS[name])
    known = encoder.get_params()
    if isinstance(encoder, NetworkEncoder):
        options = {_NETWORK_NAMES.get(key, key): value for key, value in options.items()}
    if isinstance(encoder, EncoderUnion):
        known |= encoder.encoders[0][1].get_params(deep=False)
    if unknown := options.keys() - known.keys():
        raise InputError(f'The recipe "{name}" has no option ', Option(min(unknown)), ".")
    if isinstance(encoder, EncoderUnion):
        return _with_options(encoder, dict(options))
    return encoder.set_params(**options)
