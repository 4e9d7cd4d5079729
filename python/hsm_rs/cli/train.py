"""hsm train."""

from argparse import Namespace

from sklearn.pipeline import Pipeline

from hsm_rs._evaluation import text
from hsm_rs._evaluation.saved import evaluate_saved
from hsm_rs._recipes.pipelines import configure
from hsm_rs._recipes.training import split_encoder, train
from hsm_rs.cli import arguments
from hsm_rs.cli.console import in_words, say
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.model_file import save


def _test(args: Namespace, model: Pipeline, data: Dataset) -> None:
    """The model is saved by now, so a fault of the test images is no failure."""
    try:
        result = evaluate_saved(arguments.running(model, args), data, verbose=not args.quiet)
    except (ValueError, OSError) as error:
        return say(f"warning: the test images were not scored. {in_words(error)}")
    print(text.describe_test(result))


def run(args: Namespace) -> None:
    data = arguments.read_data(args, args.data, need_labels=True)
    model = arguments.classifying(args, data)
    data = arguments.usable(args, data, split_encoder(model)[0])
    train(model, data)
    save(configure(model, n_jobs=-1, verbose=False), args.output)
    count = model[-1].training_.n_images
    classes = len(model[-1].classes_)
    held_out = f", leaving out {len(data) - count} test images" if count < len(data) else ""
    say(f"trained on {count} images of {classes} classes{held_out}; wrote {args.output}")
    print(text.describe_estimate(model[-1]))
    if count < len(data):
        _test(args, model, data)
