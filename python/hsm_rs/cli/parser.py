"""The command line's grammar. It imports nothing heavy, so that --help is instant."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence

from hsm_rs import __version__
from hsm_rs._evaluation.names import BENCHMARKS
from hsm_rs._recipes.names import RECIPES
from hsm_rs.cli import flags
from hsm_rs.cli.flags import add_flags, count

_DATA = "a folder per class, train and test folders, a label file, or features"
_INPUTS = "images, folders, lists or features"
_EXAMPLES = {
    "demo": [""],
    "train": ["photos -o model.hsm", "labels.csv -o model.hsm --recipe best"],
    "predict": ["model.hsm new-photos --confidence", "model.hsm a.jpg --top 3"],
    "evaluate": ["photos --report report.html", "test-photos --model model.hsm"],
    "explain": ["model.hsm a.jpg -o why.png --label cat"],
    "locate": ["model.hsm aerial.tif --window 256 --suppress --map classes.png"],
    "info": ["model.hsm"],
    "encode": ["photos -o features", "more-photos -o features"],
    "search": ["photos -o index.hsm", "index.hsm a.jpg -k 10 --sheet found.html"],
    "add": ["index.hsm more-photos"],
    "remove": ["index.hsm photos/a.jpg photos/old"],
    "duplicates": ["photos --sheet copies.html"],
    "reproduce": ["scene15 path/to/scene15 --rounds 1 --tables II"],
}


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise ArgumentTypeError("must be from 0 to 2^32 - 1")
    return int(text)


def _add_training(parser: ArgumentParser, encoder: flags.Flags) -> None:
    parser.add_argument("data", help=_DATA)
    add_flags(parser, "data", flags.DATA)
    add_flags(parser, "encoder", encoder)
    add_flags(parser, "classifier", flags.CLASSIFIER)


def _add_collection(parser: ArgumentParser) -> None:
    parser.add_argument("collection", help="images, a label file, features, or a saved index")
    parser.add_argument("--sheet", metavar="HTML", help="also write a page of the pictures")
    add_flags(parser, "data", flags.DATA)
    add_flags(parser, "encoder", flags.ENCODER)
    add_flags(parser, "index", flags.INDEX)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="hsm",
        description="Hyper-spatial matching, from image files to trained models.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"hsm-rs {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, text: str, *, results: bool = True, random: bool = True
    ) -> ArgumentParser:
        examples = (f"\n  hsm {name} {example}".rstrip() for example in _EXAMPLES[name])
        sub = commands.add_parser(
            name,
            help=text,
            description=text[0].upper() + text[1:] + ".",
            epilog="for example:" + "".join(examples),
            formatter_class=RawDescriptionHelpFormatter,
            suggest_on_error=True,
        )
        sub.add_argument("-j", "--jobs", type=int, default=-1, help="threads; default: every core")
        sub.add_argument(
            "--scheduler", metavar="ADDRESS", help="share the work with a Dask cluster"
        )
        sub.add_argument("-q", "--quiet", action="store_true", help="show no progress bars")
        if random:
            sub.add_argument("--seed", type=seed, default=0, help="of all draws; default: 0")
        if results:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command("demo", "compare SPM and HSM on generated images, offline")

    train = command("train", "train a classifier and save it", results=False)
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    _add_training(train, flags.ENCODER)

    predict = command("predict", "label images or features, as CSV on stdout", random=False)
    predict.add_argument("model", help="a file from hsm train")
    predict.add_argument("inputs", nargs="+", help=_INPUTS)
    predict.add_argument("--scores", action="store_true", help="add each class's score")
    add_flags(predict, "answers", flags.ANSWERS)
    add_flags(predict, "data", flags.QUERIES)

    evaluate = command("evaluate", "compare SPM and HSM or several recipes, or score a saved model")
    evaluate.add_argument("--model", help="score this model, on the images that it did not see")
    evaluate.add_argument("--report", metavar="HTML", help="also write a page of results")
    add_flags(evaluate, "splits", flags.PROTOCOL | flags.OTHERS)
    _add_training(evaluate, flags.COMPARED_ENCODERS)

    explain = command(
        "explain", "draw where the evidence for a class lies", results=False, random=False
    )
    explain.add_argument("model", help="a file from hsm train")
    explain.add_argument("image", help="the picture to draw on")
    explain.add_argument("-o", "--output", required=True, metavar="PNG", help="the file to write")
    add_flags(explain, "class", flags.WINDOWS, ["label"])

    locate = command("locate", "score windows of a large image, as CSV on stdout", random=False)
    locate.add_argument("model", help="a file from hsm train")
    locate.add_argument("image", help="the large picture")
    locate.add_argument(
        "--suppress",
        type=flags.share,
        nargs="?",
        const=0.1,
        metavar="IOU",
        help="drop a window that overlaps a surer one by more than this; by itself: 0.1",
    )
    locate.add_argument("--scores", action="store_true", help="add each class's score")
    locate.add_argument("--map", metavar="PNG", help="also draw the class at each place")
    add_flags(locate, "windows", flags.WINDOWS)

    info = command("info", "describe a model, an index or a feature file", random=False)
    info.add_argument("file", help="a file or folder that hsm wrote, or features of your own")

    encode = command("encode", "write region features; an interrupted run resumes", results=False)
    encode.add_argument("data", help="images, with or without labels")
    encode.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FOLDER",
        help="a new folder, one to add to, or a file that ends in .npz",
    )
    encode.add_argument("--model", help="use this model's encoder instead of learning one")
    of_images = [name for name in flags.DATA if name not in ("n_regions", "width", "zero_based")]
    add_flags(encode, "data", flags.DATA | flags.OTHERS, [*of_images, "unseen"])
    add_flags(encode, "encoder", flags.ENCODER)

    search = command("search", "find the most similar images, as CSV on stdout")
    _add_collection(search)
    search.add_argument("queries", nargs="*", help=_INPUTS)
    search.add_argument("-k", type=count, default=5, help="matches for each query; default: 5")
    search.add_argument("-o", "--output", metavar="INDEX", help="save the collection's index")
    search.add_argument("--explain", metavar="PNG", help="draw the first query's best match")

    add = command("add", "add images to a saved index", results=False, random=False)
    add.add_argument("index", help="a file from hsm search -o; it is rewritten")
    add.add_argument("inputs", nargs="+", help=_INPUTS)
    add_flags(add, "data", flags.QUERIES)

    remove = command("remove", "drop images from a saved index", results=False, random=False)
    remove.add_argument("index", help="a file from hsm search -o; it is rewritten")
    remove.add_argument("names", nargs="+", help="indexed files, their folders, or ids")

    duplicates = command("duplicates", "group copies of the same picture, as CSV on stdout")
    _add_collection(duplicates)
    add_flags(duplicates, "copies", flags.COPIES)

    reproduce = command("reproduce", "run a published protocol, beside the published figures")
    reproduce.add_argument("dataset", metavar="NAME", choices=BENCHMARKS, help="%(choices)s")
    reproduce.add_argument("data", help="the data set, as it is distributed")
    reproduce.add_argument(
        "--tables", nargs="+", metavar="TABLE", help="such as II III; default: all"
    )
    trial = ["rounds", "train_per_class", "n_words"]
    add_flags(reproduce, "for a quicker trial", flags.PROTOCOL | flags.ENCODER, trial)
    return parser


def _continues_list(words: list[str], word: str) -> bool:
    command, flag = words[:1], words[-2:-1]
    if (command, flag) == (["evaluate"], ["--recipe"]):
        return word in RECIPES
    return (command, flag) == (["locate"], ["--window"]) and bool(re.fullmatch(r"\d+(x\d+)?", word))


def parse(argv: Sequence[str]) -> Namespace:
    """Read `--recipe A B` and `--window A B` as a flag for each, so that a file may follow."""
    words: list[str] = []
    for word in argv:
        if _continues_list(words, word):
            words.append(words[-2])
        words.append(word)
    return build_parser().parse_args(words)
