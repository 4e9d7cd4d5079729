"""hsm evaluate."""

import json
from argparse import Namespace
from pathlib import Path

from hsm_rs._evaluation import text
from hsm_rs._evaluation.protocol import evaluate, with_baseline
from hsm_rs._evaluation.results import Evaluation
from hsm_rs._evaluation.saved import evaluate_saved
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._recipes.training import split_encoder, trained_classifier
from hsm_rs.cli import arguments, flags
from hsm_rs.cli.console import say


def show(result: Evaluation, as_json: bool, by_class: bool = True) -> None:
    for note in text.describe_omissions(result):
        say(note)
    if as_json:
        print(json.dumps(result.summary(), indent=1))
        return
    table = text.aligned(text.result_rows(result))
    parts = [text.describe_splits(result), table, text.describe_gain(result)]
    if by_class:
        answers = result.answers(list(result.methods.values())[-1])
        parts += [text.aligned(text.class_rows(answers)), text.describe_answers(result, answers)]
    print("\n\n".join(filter(None, parts)))


def _for(name: str | None, args: Namespace) -> Namespace:
    """Return the flags of one recipe. Beside deep, the others are not given its network."""
    own = vars(args) | {"name": name}
    if name != "deep" and "deep" in (args.name or ()):
        own["network"] = None
    return Namespace(**own)


def _score_model(args: Namespace) -> Evaluation:
    arguments.refuse(args, flags.ENCODER | flags.CLASSIFIER, "--model is trained already")
    arguments.refuse(args, flags.PROTOCOL, "--model is scored on all images that it did not see")
    model = arguments.load_model(args, args.model)
    trained_classifier(model, args.model)
    data = arguments.read_test_data(args, args.data, model)
    data = arguments.usable(args, data, split_encoder(model)[0])
    options = {name: bool(getattr(args, name)) for name in ("unseen", "eleven_point")}
    return evaluate_saved(model, data, verbose=not args.quiet, **options)


def _compare(args: Namespace) -> Evaluation:
    arguments.ignore(args, ["unseen"], "it is for --model")
    if args.train_per_class:
        arguments.refuse(args, ["train_fraction"], "--train-per-class gives the size")
    data = arguments.read_data(args, args.data, need_labels=True)
    recipes = {name: arguments.classifying(_for(name, args), data) for name in args.name or [None]}
    encoders = [split_encoder(recipe)[0] for recipe in recipes.values()]
    data = arguments.usable(args, data, *encoders)
    protocol = Protocol(seed=args.seed, **flags.given(args, flags.PROTOCOL))  # type: ignore[arg-type]
    if protocol.is_fixed(data):
        arguments.ignore(args, ["rounds"], "the split is fixed, unless you give --train-fraction")
    encoder, methods = None, recipes
    if len(recipes) == 1:
        encoder, methods = encoders[0], with_baseline(*recipes.values())
    return evaluate(
        data,
        encoder if data.X is None else None,
        methods,
        protocol,
        eleven_point=bool(args.eleven_point),
        review_labels=bool(args.report),
        verbose=not args.quiet,
    )


def run(args: Namespace) -> None:
    result = _score_model(args) if args.model else _compare(args)
    if result.data.y.ndim == 1:
        arguments.ignore(args, ["eleven_point"], "it is for images with several labels")
    show(result, args.json)
    if args.report:
        from hsm_rs._evaluation.report import write_report  # matplotlib is slow to import

        write_report(args.report, result, f"Evaluation on {Path(args.data).resolve().name}")
