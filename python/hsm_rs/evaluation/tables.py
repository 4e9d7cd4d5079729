"""Results as rows of text, for the terminal and the report."""

from collections.abc import Sequence

from hsm_rs.evaluation.protocol import Evaluation


def result_rows(result: Evaluation) -> list[list[str]]:
    """Return a heading, then the score and each stage's time, with a column for each method."""
    outcomes = result.methods.values()
    spread = len(result.splits) > 1
    scores = [f"{o.mean:.2f}" + (f" +/- {o.std:.2f}" if spread else "") for o in outcomes]
    rows = [["", *result.methods], [f"{result.metric} (%)", *scores]]
    rows += [
        [f"{stage}, shared (s)", *[f"{s:.2f}"] * len(outcomes)]
        for stage, s in result.seconds.items()
    ]
    return rows + [
        [f"{stage} (s)", *(f"{o.seconds[stage]:.2f}" for o in outcomes)]
        for stage in ("fit", "predict")
    ]


def describe_splits(result: Evaluation) -> str:
    summary = result.summary()
    kind = "classes" if result.samples.y.ndim == 1 else "labels"
    rounds = "1 round" if summary["rounds"] == 1 else f"{summary['rounds']} rounds"
    return (
        f"{len(summary['classes'])} {kind}; {summary['n_train']} training and {summary['n_test']} "
        f"test images; {rounds}. Times are for one round."
    )


def describe_gain(result: Evaluation) -> str:
    """Return a sentence that compares the last method with the first, if there are two."""
    names, (gain, p_value) = list(result.methods), result.gain()
    if len(names) < 2:
        return ""
    test = (
        "no paired t-test: it needs rounds that differ"
        if p_value is None
        else f"paired t-test over the rounds: p = {p_value:.2g}"
    )
    return f"{names[-1]} - {names[0]} = {gain:+.2f} points ({test})."


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay rows out in columns: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in rows
    )
