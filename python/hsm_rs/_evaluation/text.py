"""Results as rows of text, for the terminal and the report."""

from collections.abc import Iterator, Sequence

from hsm_rs._datasets.dataset import counted
from hsm_rs._evaluation.results import Evaluation


def result_rows(result: Evaluation) -> list[list[str]]:
    """Return a heading, then the score and each stage's time, with a column for each method."""
    outcomes = result.methods.values()
    rounds = len(result.splits)
    spread = rounds > 1
    scores = [f"{o.mean:.2f}" + (f" +/- {o.std:.2f}" if spread else "") for o in outcomes]
    rows = [["", *result.methods], [f"{result.metric} (%)", *scores]]
    rows += [
        [f"{stage}, shared (s)", *[f"{s:.2f}"] * len(outcomes)]
        for stage, s in result.watch.means(rounds).items()
    ]
    own = [o.watch.means(rounds) for o in outcomes]
    rows += [[f"{stage} (s)", *(f"{times[stage]:.2f}" for times in own)] for stage in own[0]]
    if result.data.X is None:
        shared = sum(result.watch.means(rounds).values())
        each = [1000 * (shared + sum(times.values())) / sum(result.sizes()) for times in own]
        rows.append(["all, for an image (ms)", *(f"{time:.1f}" for time in each)])
    return rows


def describe_splits(result: Evaluation) -> str:
    kind = "classes" if result.data.y.ndim == 1 else "labels"
    n_train, n_test = result.sizes()
    return (
        f"{len(result.classes)} {kind}; {n_train} training and {n_test} test images; "
        f"{counted(len(result.splits), 'round')}. Times are for one round."
    )


def describe_omissions(result: Evaluation) -> Iterator[str]:
    """Yield a sentence on each kind of image that was not scored."""
    if any(result.copies):
        each = ", ".join(map(str, result.copies)) + " by round" * (len(result.copies) > 1)
        yield f"Test images left out of the score as copies of training images: {each}."
    if result.data.seen is not None and result.data.seen.any():
        yield f"The {counted(result.data.seen.sum(), 'image')} that the codebook saw never test."


def describe_gain(result: Evaluation) -> str:
    """Return a sentence that compares the last method with the first, if there are two."""
    names = list(result.methods)
    (gain, p_value) = result.gain()
    if len(names) < 2:
        return ""
    test = (
        "no t-test: it needs rounds that differ"
        if p_value is None
        else f"corrected resampled t-test over the rounds: p = {p_value:.2g}"
    )
    return f"{names[-1]} - {names[0]} = {gain:+.2f} points ({test})."


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay rows out in columns: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in rows
    )
