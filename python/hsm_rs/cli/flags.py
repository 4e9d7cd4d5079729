"""The flags that set arguments of the library, by the names of those arguments."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hsm_rs._encoding.names import ASSIGNMENTS, DESCRIPTORS, SYMMETRIES
from hsm_rs._errors import Option
from hsm_rs._kernel.names import CLASSIFIER_RELATIONSHIPS, INDEX_RELATIONSHIPS, KERNELS
from hsm_rs._recipes.names import POOLINGS, RECIPES
from hsm_rs._svm.names import LOSSES, SOLVERS, STORES


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError("must lie between 0 and 1")
    return float(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError("must be from 0 to 1")
    return float(text)


def window_size(text: str) -> tuple[int, int]:
    """Read a side, or WIDTHxHEIGHT."""
    width, cross, height = text.lower().partition("x")
    return count(width), count(height if cross else width)


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


def truth(text: str) -> bool:
    if text not in ("true", "false"):
        raise ArgumentTypeError("must be true or false")
    return text == "true"


class Flag(NamedTuple):
    spelling: str
    help: str
    #: What its value is called, or the values to choose from. Without either it is a switch.
    value: str | Sequence[str] = ()
    parse: Callable[[str], object] = str
    repeats: bool = False


Flags = dict[str, Flag]

ENCODER: Flags = {
    "name": Flag("--recipe", "the encoder, with a kernel that suits it; default: fast", RECIPES),
    "network": Flag(
        "--network", "deep: a name of timm's, or a folder; default: DINOv2-small", "NAME"
    ),
    "n_words": Flag("--words", "size of each codebook; default: the recipe's", "K", count),
    "layout": Flag(
        "--layout", "hsm31, or grids such as 1x1+2x2+3x1; default: the recipe's", "GRIDS"
    ),
    "descriptor": Flag("--descriptor", "what describes shape; default: sift", DESCRIPTORS),
    "assignment": Flag("--assignment", "fast, bow: how a patch votes; default: soft", ASSIGNMENTS),
    "symmetry": Flag(
        "--symmetry",
        "treat mirror images, or all flips and quarter turns, alike; default: the recipe's",
        SYMMETRIES,
    ),
    "pooling": Flag("--pooling", "sparse-ssh: one bag or a pyramid; default: spm+ssh", POOLINGS),
    "ssh_grid": Flag("--ssh-grid", "sparse-ssh: side of SSH's grid; default: 8", "D", count),
    "hsf": Flag("--hsf", "append products between regions, in place of HSM"),
    "coordinates": Flag(
        "--coordinates", "append each patch's (x, y) times W; default: the recipe's", "W", float
    ),
    "max_size": Flag(
        "--max-size",
        "scale a longer side down to this; deep: both sides to it; default: the recipe's",
        "PIXELS",
        count,
    ),
}
COMPARED_ENCODERS: Flags = ENCODER | {
    "name": Flag("--recipe", "one, or several to compare; default: fast", RECIPES, repeats=True)
}
_KERNEL: Flags = {
    "kernel": Flag(
        "--kernel",
        "how two regions are compared; default: the recipe's, or chi2 for your own features",
        KERNELS,
    ),
    "p": Flag("-p", "the exponent of power_mean, at most 0", "P", float),
}
CLASSIFIER: Flags = _KERNEL | {
    "relationship": Flag(
        "--relationship",
        "how the weights R of pairs of regions are found, identity being SPM; "
        "default: the recipe's, or shared for your own features",
        CLASSIFIER_RELATIONSHIPS,
    ),
    "gamma": Flag(
        "--gamma", "larger keeps R nearer the identity; default: auto", "G", number_or_auto
    ),
    "C": Flag("-C", "larger fits the training images closer; default: auto", "C", number_or_auto),
    "loss": Flag("--loss", "what a training error costs; default: squared_hinge", LOSSES),
    "solver": Flag(
        "--solver", "how the kernel is approximated; default: auto, which is sl", SOLVERS
    ),
    "degree": Flag("--degree", "of the polynomial of the solver ga; default: 2", "D", int),
    "store": Flag(
        "--store",
        "dual descent on a matrix or a stream, or the primal solver; default: auto",
        STORES,
    ),
    "class_weight": Flag(
        "--class-weight", "weigh all classes alike; default: all images alike", ["balanced"]
    ),
    "cv": Flag("--cv", "choose gamma and C by cross-validation", "FOLDS", count),
}
#: The length of a code in the command line's indexes.
COMPONENTS = 128
INDEX: Flags = _KERNEL | {
    "n_components": Flag(
        "--components", f"of each image's code, two bytes each; default: {COMPONENTS}", "N", count
    ),
    "exact": Flag("--exact", "keep the features themselves: hundreds of times larger and slower"),
    "relationship": Flag(
        "--relationship",
        "R from labels, from the regions' overlap, or none; default: auto, from any labels",
        INDEX_RELATIONSHIPS,
    ),
}
QUERIES: Flags = {
    "n_regions": Flag("--regions", "regions of flat features", "N", count),
    "image_folder": Flag(
        "--image-folder", "where a label file's images are; default: near that file", "FOLDER"
    ),
    "file_column": Flag("--file-column", "heading or number of the column of images", "NAME"),
    "allow_missing": Flag("--skip-unreadable", "list unusable images and go on without them"),
}
DATA: Flags = QUERIES | {
    "label_column": Flag(
        "--label-column",
        "heading or number of a column of labels; may repeat",
        "NAME",
        repeats=True,
    ),
    "split_column": Flag(
        "--split-column", "heading or number of the column of the split, or none", "NAME"
    ),
    "multilabel": Flag(
        "--multilabel", "tags, not classes; default: as they look", "{true,false}", truth
    ),
    "labels": Flag("--labels", "of features: npy, or one a line; of a folder: folders", "FILE"),
    "test": Flag("--test", "a separate test set, in any form that the data takes", "DATA"),
    "width": Flag("--width", "N * d of LIBSVM text whose last columns are empty", "W", count),
    "zero_based": Flag("--zero-based", "whether LIBSVM indices start at 0", "{true,false}", truth),
}
PROTOCOL: Flags = {
    "train_per_class": Flag("--train-per-class", "training images of each class", "N", count),
    "train_fraction": Flag(
        "--train-fraction",
        "share that trains; default: the data's own split, or 0.5",
        "F",
        fraction,
    ),
    "test_per_class": Flag(
        "--test-per-class", "test images of each class; default: all the rest", "N", count
    ),
    "rounds": Flag("--rounds", "random splits; default: 5", "N", count),
}
OTHERS: Flags = {
    "eleven_point": Flag("--eleven-point", "VOC 2007's form of mean average precision"),
    "unseen": Flag("--unseen", "the model, if it has no record of its images, saw none of these"),
}
ANSWERS: Flags = {
    "confidence": Flag("--confidence", "add the probability that the answer is right"),
    "top": Flag("--top", "add the K likeliest labels, with their probabilities", "K", count),
    "min_confidence": Flag(
        "--min-confidence", "leave less sure images without a label", "P", share
    ),
    "tag_names": Flag("--tag-names", "give tags as one column of names, joined by |"),
}
WINDOWS: Flags = {
    "window": Flag(
        "--window",
        "a side, or WIDTHxHEIGHT; may repeat; default: as the training images",
        "PIXELS",
        window_size,
        repeats=True,
    ),
    "stride": Flag("--stride", "between windows; default: an eighth of each", "PIXELS", count),
    "label": Flag("--label", "only this class or tag; default: the likeliest", "NAME"),
    "min_confidence": Flag("--min-confidence", "drop less sure windows", "P", share),
}
COPIES: Flags = {
    "threshold": Flag("--threshold", "the least likeness of copies; default: 0.8", "T", share),
}
_ALL = ENCODER | INDEX | CLASSIFIER | DATA | PROTOCOL | OTHERS | ANSWERS | WINDOWS | COPIES


def add_flags(parser: ArgumentParser, title: str, flags: Flags, only: Iterable[str] = ()) -> None:
    """Add `flags`, or some of them. One that is not given is None."""
    group = parser.add_argument_group(title)
    for name in only or flags:
        spelling, text, value, parse, repeats = flags[name]
        action = "append" if repeats else "store"
        if not value:
            group.add_argument(spelling, dest=name, help=text, action="store_true", default=None)
        elif isinstance(value, str):
            group.add_argument(
                spelling, dest=name, help=text, metavar=value, type=parse, action=action
            )
        else:
            group.add_argument(spelling, dest=name, help=text, choices=value, action=action)


def given(args: Namespace, names: Iterable[str]) -> dict[str, object]:
    """Return those of the arguments `names` that the user set."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def spell(option: Option) -> str:
    """Return an argument as it is typed on the command line."""
    flag = "--jobs" if option.name == "n_jobs" else getattr(_ALL.get(option.name), "spelling", None)
    if flag is None:
        return str(option)
    return flag if option.value is None else f"{flag} {option.value}"


def spelled(args: Namespace, names: Iterable[str]) -> str:
    """Return the flags among `names` that the user set, in words."""
    return ", ".join(spell(Option(name)) for name in given(args, names))
