"""hsm evaluate."""

import json
from argparse import Namespace
from pathlib import Path

from hsm_rs._evaluation import text
from hsm_rs._evaluation.protocol import evaluate, with_baseline
from hsm_rs._evaluation.report import write_report
from hsm_rs._evaluation.results import Evaluation
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._recipes.training import split_encoder
from hsm_rs.cli import arguments, flags
from hsm_rs.cli.console import say


def show(result: Evaluation, as_json: bool) -> None:
    for note in text.describe_omissions(result):
        say(note)
    if as_json:
        print(json.dumps(result.summary(), indent=1))
        return
    table = text.aligned(text.result_rows(result))
    print(
        "\n\n".join(filter(None, [text.describe_splits(result), table, text.describe_gain(result)]))
    )


def _for(name: str | None, args: Namespace) -> Namespace:
    """Return the flags of one recipe. Beside deep, the others are not given its network."""
    own = vars(args) | {"name": name}
    if name != "deep" and "deep" in (args.name or ()):
        own["network"] = None
    return Namespace(**own)


def run(args: Namespace) -> None:
    if args.train_per_class:
        arguments.refuse(args, ["train_fraction"], "--train-per-class gives the size")
    data = arguments.read_data(args, args.data, need_labels=True)
    recipes = {name: arguments.classifying(_for(name, args), data) for name in args.name or [None]}
    encoders, tails = zip(*map(split_encoder, recipes.values()), strict=True)
    data = arguments.usable(args, data, *encoders)
    protocol = Protocol(seed=args.seed, **flags.given(args, flags.PROTOCOL))  # type: ignore[arg-type]
    if protocol.is_fixed(data):
        arguments.ignore(args, ["rounds"], "the split is fixed, unless you give --train-fraction")
    if data.y.ndim == 1:
        arguments.ignore(args, ["eleven_point"], "it is for images with several labels")
    encoder, methods = encoders[0], with_baseline(tails[0])
    if getattr(encoder, "relate", False):  # R is in the features, so they have no plain baseline
        methods = {"HSM": tails[0]}
    if len(recipes) > 1:
        encoder, methods = None, recipes
    result = evaluate(
        data,
        encoder if data.X is None else None,
        methods,
        protocol,
        eleven_point=bool(args.eleven_point),
        verbose=not args.quiet,
    )
    show(result, args.json)
    if args.report:
        write_report(args.report, result, f"Evaluation on {Path(args.data).resolve().name}")
