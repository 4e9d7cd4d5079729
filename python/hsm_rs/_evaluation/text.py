"""Results as rows of text, for the terminal and the report."""

from collections.abc import Iterator, Sequence

from hsm_rs._datasets.dataset import counted
from hsm_rs._evaluation.by_class import Answers
from hsm_rs._evaluation.results import Evaluation
from hsm_rs._metrics import metric_name
from hsm_rs._svm.base import BaseHSMClassifier


def result_rows(result: Evaluation) -> list[list[str]]:
    """Return a heading, then the score and each stage's time, with a column for each method."""
    outcomes = result.methods.values()
    spread = len(result.splits) > 1
    scores = [f"{o.mean:.2f}" + (f" +/- {o.std:.2f}" if spread else "") for o in outcomes]
    rows = [["", *result.methods], [f"{result.metric} (%)", *scores]]
    rows += [
        [f"{stage}, shared (s)", *[f"{s:.2f}"] * len(outcomes)]
        for stage, s in result.watch.seconds.items()
    ]
    own = [o.watch.seconds for o in outcomes]
    rows += [[f"{stage} (s)", *(f"{times[stage]:.2f}" for times in own)] for stage in own[0]]
    if result.data.X is None:
        images = sum(result.sizes()) if result.n_trained is None else len(result.data)
        shared = sum(result.watch.seconds.values())
        each = [1000 * (shared + sum(times.values())) / images for times in own]
        rows.append(["all, for an image (ms)", *(f"{time:.1f}" for time in each)])
    return rows


def describe_splits(result: Evaluation) -> str:
    kind = "classes" if result.data.y.ndim == 1 else "tags"
    n_train, n_test = result.sizes()
    if result.n_trained is not None:
        return (
            f"{len(result.classes)} {kind}; {counted(n_test, 'image')} that the model has not seen."
        )
    return (
        f"{len(result.classes)} {kind}; {n_train} training and {n_test} test images; "
        f"{counted(len(result.splits), 'round')}. Times are for the first."
    )


def describe_omissions(result: Evaluation) -> Iterator[str]:
    """Yield a sentence on each kind of image that was not scored."""
    if result.n_skipped:
        yield f"Only the test split is scored, not the {counted(result.n_skipped, 'other image')}."
    if result.n_trained is not None:
        if result.copies[0]:
            yield f"Left out of the score, since the model saw them or copies: {result.copies[0]}."
        return
    if any(result.copies):
        each = ", ".join(map(str, result.copies)) + " by round" * (len(result.copies) > 1)
        yield f"Test images left out of the score as copies of training images: {each}."
    if result.data.seen is not None and result.data.seen.any():
        yield f"The {counted(result.data.seen.sum(), 'image')} that the codebook saw never test."


def describe_gain(result: Evaluation) -> str:
    """Return a sentence that compares the last method with the first, if there are two."""
    names = list(result.methods)
    gain, p_value = result.gain()
    if len(names) < 2:
        return ""
    test = (
        "no t-test: it needs rounds that differ"
        if p_value is None
        else f"corrected resampled t-test over the rounds: p = {p_value:.2g}"
    )
    return f"{names[-1]} - {names[0]} = {gain:+.2f} points ({test})."


def class_rows(answers: Answers) -> list[list[str]]:
    """Return a heading, then a row for each class or tag."""
    records = answers.by_class()
    titles = {"label": "", "average_precision": "average precision", "f1": "F1"}

    def cell(key: str, value: object) -> str:
        is_percentage = isinstance(value, float) and key != "label"
        return "-" if value is None else f"{value:.1f}" if is_percentage else str(value)

    heading = [titles.get(key, key) for key in records[0]]
    return [heading, *([cell(*item) for item in record.items()] for record in records)]


def describe_answers(result: Evaluation, answers: Answers) -> str:
    """Return the sentences that go with the last method's `class_rows`."""
    rounds = len(result.splits)
    whose = f" of {list(result.methods)[-1]}" * (len(result.methods) > 1)
    kind = "tags" if answers.are_tags else "classes"
    covered = f"{answers.n_scored} of {len(answers.names)} {kind}"
    sentences = [
        f"These are the percentages and counts{whose}"
        + f", over all {rounds} rounds" * (rounds > 1),
        f"The mean covers {covered}: those with test images",
    ]
    if answers.are_tags:
        sentences.append(f"Micro F1 is {answers.micro_f1():.1f}%")
    if (error := answers.calibration_error()) is not None:
        sentences.append(f"The calibration error is {error:.3f}")
    return ". ".join(sentences) + "."


def describe_estimate(classifier: BaseHSMClassifier) -> str:
    held_out = classifier.held_out_
    if held_out is None:
        return "There is no held-out estimate: it needs two different images of a class."
    return (
        f"Held-out estimate: {100 * held_out.score:.1f}% {metric_name(classifier.multilabel_)}, "
        f"on {counted(len(held_out.rows), 'training image')} left out in turn."
    )


def describe_test(result: Evaluation) -> str:
    """Return a saved model's score in one sentence."""
    (outcome,) = result.methods.values()
    images = counted(result.sizes()[1], "image")
    copies = f", leaving out {result.copies[0]} that copy training images" * bool(result.copies[0])
    return f"Test split: {outcome.mean:.1f}% {result.metric}, on {images}{copies}."


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay rows out in columns: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)])
        for first, *rest in rows
    )
