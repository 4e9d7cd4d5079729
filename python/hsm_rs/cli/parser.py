"""The command line's grammar. It imports nothing heavy, so that --help is instant."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from hsm_rs import __version__

_DATA = "a folder per class, train and test folders, a label CSV, or features (npy, npz, LIBSVM)"


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise ArgumentTypeError("must be from 0 to 2^32 - 1")
    return int(text)


def fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError("must lie between 0 and 1")
    return float(text)


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


#: Flags by the name of the argument that they set: of `make_recipe`, and of `HSMClassifier`.
RECIPE_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "name": (
        "--recipe",
        {"choices": ["bow", "sparse-ssh", "fisher", "vlad", "best"], "help": "default: bow"},
    ),
    "n_words": ("--words", {"type": count, "metavar": "K", "help": "size of the codebook"}),
    "layout": ("--layout", {"help": "hsm31, or grids such as 1x1+2x2+3x1"}),
    "descriptor": ("--descriptor", {"choices": ["sift", "color-sift", "hog8", "hog6", "hog4"]}),
    "assignment": ("--assignment", {"choices": ["soft", "hard"], "help": "bow: how a patch votes"}),
    "pooling": (
        "--pooling",
        {"choices": ["bof", "bof+ssh", "spm", "spm+ssh"], "help": "sparse-ssh"},
    ),
    "ssh_grid": ("--ssh-grid", {"type": count, "metavar": "D", "help": "sparse-ssh: default 8"}),
    "hsf": (
        "--hsf",
        {"action": "store_const", "const": True, "help": "append HSF in place of HSM"},
    ),
    "coordinates": (
        "--coordinates",
        {"type": float, "metavar": "W", "help": "append (x, y) times W"},
    ),
    "max_size": (
        "--max-size",
        {"type": count, "metavar": "PIXELS", "help": "scale images down to this"},
    ),
}
CLASSIFIER_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "kernel": (
        "--kernel",
        {
            "choices": ["chi2", "hi", "hellinger", "linear", "power_mean"],
            "help": "default: the recipe's; chi2 for your own features",
        },
    ),
    "p": ("-p", {"type": float, "help": "the exponent of power_mean"}),
    "relationship": ("--relationship", {"choices": ["shared", "per_class", "joint", "identity"]}),
    "gamma": ("--gamma", {"type": number_or_auto}),
    "C": ("-C", {"type": number_or_auto}),
    "loss": ("--loss", {"choices": ["squared_hinge", "hinge"]}),
    "solver": ("--solver", {"choices": ["auto", "sl", "ga", "exact"]}),
    "store": ("--store", {"choices": ["auto", "gram", "stream"]}),
    "class_weight": ("--class-weight", {"choices": ["balanced"]}),
    "cv": (
        "--cv",
        {"type": count, "metavar": "FOLDS", "help": "choose gamma and C by cross-validation"},
    ),
}


def _add_flags(
    parser: ArgumentParser, title: str, flags: dict[str, tuple[str, dict[str, Any]]]
) -> None:
    group = parser.add_argument_group(title)
    for name, (flag, options) in flags.items():
        group.add_argument(flag, dest=name, **options)


def _add_skip(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--skip-unreadable", action="store_true", help="list damaged images and go on without them"
    )


def _add_training(parser: ArgumentParser) -> None:
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--regions", type=count, metavar="N", help="regions of flat features")
    parser.add_argument(
        "--width", type=count, help="N * d of LIBSVM text whose last columns are all zero"
    )
    parser.add_argument("--labels", metavar="FILE", help="labels for features: npy, or one a line")
    _add_skip(parser)
    _add_flags(parser, "encoder", RECIPE_FLAGS)
    _add_flags(parser, "classifier", CLASSIFIER_FLAGS)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="hsm", description="Hyper-spatial matching, from image files to trained models."
    )
    parser.add_argument("--version", action="version", version=f"hsm-rs {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, text: str, *, results: bool = True, random: bool = True
    ) -> ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")
        sub.add_argument("-j", "--jobs", type=int, default=-1, help="threads; default: every core")
        sub.add_argument(
            "--scheduler", metavar="ADDRESS", help="share the work with a Dask cluster"
        )
        sub.add_argument("-q", "--quiet", action="store_true", help="show no progress bars")
        if random:
            sub.add_argument("--seed", type=seed, default=0, help="default: 0")
        if results:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command("demo", "compare SPM and HSM on generated images, offline")

    train = command("train", "train a classifier and save it", results=False)
    train.add_argument("-o", "--output", required=True, metavar="MODEL")
    _add_training(train)

    predict = command("predict", "label images or features, as CSV on stdout", random=False)
    predict.add_argument("model")
    predict.add_argument("inputs", nargs="+", help="images, folders, a label CSV or a feature file")
    predict.add_argument("--scores", action="store_true", help="add each class's score")
    predict.add_argument("--regions", type=count, metavar="N", help="default: the model's")
    _add_skip(predict)

    evaluate = command("evaluate", "compare SPM and HSM on the same splits and features")
    sizes = evaluate.add_mutually_exclusive_group()
    sizes.add_argument("--train-per-class", type=count, metavar="N")
    sizes.add_argument(
        "--train-fraction", type=fraction, metavar="F", help="default: the data's own split, or 0.5"
    )
    evaluate.add_argument("--test-per-class", type=count, metavar="N", help="default: all the rest")
    evaluate.add_argument("--rounds", type=count, default=5, help="random splits; default: 5")
    evaluate.add_argument("--eleven-point", action="store_true", help="VOC 2007's form of mAP")
    evaluate.add_argument("--report", metavar="HTML", help="also write a page of results")
    _add_training(evaluate)

    encode = command("encode", "write region features; an interrupted run resumes", results=False)
    encode.add_argument("data", help="images, with or without labels")
    encode.add_argument("-o", "--output", required=True, metavar="NPZ")
    encode.add_argument("--model", help="use this model's encoder instead of learning one")
    _add_skip(encode)
    _add_flags(encode, "encoder", RECIPE_FLAGS)

    search = command("search", "find the most similar images, as CSV on stdout")
    search.add_argument(
        "collection", help="a folder of images, a label CSV, features, or a saved index"
    )
    search.add_argument("queries", nargs="*", help="images, folders or a feature file")
    search.add_argument("-k", type=count, default=5, help="matches for each query; default: 5")
    search.add_argument("-o", "--output", metavar="INDEX", help="save the index")
    search.add_argument(
        "--relationship",
        choices=["auto", "shared", "overlap", "identity"],
        help="auto: from the labels if there are any",
    )
    search.add_argument("--kernel", **CLASSIFIER_FLAGS["kernel"][1])
    search.add_argument("-p", **CLASSIFIER_FLAGS["p"][1])
    search.add_argument("--regions", type=count, metavar="N", help="regions of flat features")
    search.add_argument("--explain", metavar="PNG", help="draw the first query's best match")
    _add_skip(search)
    _add_flags(search, "encoder", RECIPE_FLAGS)

    reproduce = command("reproduce", "run a published protocol, beside the published figures")
    reproduce.add_argument(
        "dataset",
        metavar="NAME",
        choices=["scene15", "indoor67", "sun397", "voc2007", "caltech101", "caltech256"],
        help="%(choices)s",
    )
    reproduce.add_argument("data", help="the data set, as it is distributed")
    reproduce.add_argument(
        "--tables", nargs="+", metavar="TABLE", help="such as II III; default: all"
    )
    reproduce.add_argument("--rounds", type=count, default=5, help="default: 5")
    reproduce.add_argument(
        "--train-per-class", type=count, metavar="N", help="instead of the protocol's"
    )
    reproduce.add_argument("--words", type=count, metavar="K", help="instead of the protocol's")
    return parser
