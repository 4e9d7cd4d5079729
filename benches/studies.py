"""Accuracy studies that no command covers, over five splits of Scene-15 with the recipe bow."""

import argparse
from collections import defaultdict

import numpy as np

import hsm_rs
from hsm_rs import HSMClassifier, HSMIndex
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset

CLASSIFIERS = {
    **{
        f"{kernel}, {solver}": {"kernel": kernel, "solver": solver}
        for kernel in ("chi2", "hi")
        for solver in ("exact", "sl", "ga")
    },
    "chi2, Fourier map": {"method": "fourier"},
    "hinge loss": {"loss": "hinge"},
    "L1 penalty": {"relationship_penalty": "l1"},
    "joint": {"relationship": "joint"},
    "per class, a gamma each": {"relationship": "per_class"},
}
INDEXES = {
    "SPM": {"relationship": "identity"},
    "overlap of the layout": {"relationship": "overlap", "layout": "hsm31"},
    "measured overlap": {"relationship": "overlap"},
    "labels": {"relationship": "shared"},
}


def retrieval_map(index, y, queries, truth):
    """Return the mean average precision of ranking all indexed images for each query."""
    relevant = y[index.search(queries, len(y))[1]] == truth[:, None]
    precision = relevant.cumsum(axis=1) / np.arange(1, len(y) + 1)
    return np.mean((precision * relevant).sum(axis=1) / relevant.sum(axis=1))


def study(X, y, Z, truth):
    """Yield (name, score) on one split."""
    models = {name: HSMClassifier(**options).fit(X, y) for name, options in CLASSIFIERS.items()}
    one_gamma = float(np.median(models["per class, a gamma each"].gamma_))
    models["per class, their median gamma"] = HSMClassifier(
        relationship="per_class", gamma=one_gamma
    ).fit(X, y)
    models["cross-validated"] = hsm_rs.HSMClassifierCV().fit(X, y)
    for name, model in models.items():
        yield f"accuracy: {name}", hsm_rs.mean_class_accuracy(truth, model.predict(Z))
    for name, options in INDEXES.items():
        yield (
            f"retrieval mAP: {name}",
            retrieval_map(HSMIndex(**options).fit(X, y), y, Z[::10], truth[::10]),
        )
    yield from zip(("s_A", "s_R"), hsm_rs.relationship_stability(X, y, random_state=0), strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene15", help="the Scene-15 folder")
    data, scores = read_dataset(parser.parse_args().scene15), defaultdict(list)
    for number in range(5):
        train, test = map(data.take, Protocol(train_per_class=100).split(data, number))
        encoder = hsm_rs.make_recipe("bow", random_state=0)["encoder"].fit(train.paths)
        X, Z = encoder.transform(train.paths), encoder.transform(test.paths)
        for name, score in study(X, train.labels, Z, test.labels):
            scores[name].append(100 * score)
    for name, values in scores.items():
        print(f"{name:<45} {np.mean(values):6.2f} +/- {np.std(values, ddof=1):.2f} %")


if __name__ == "__main__":
    main()
