"""Accuracy of each way to choose R, on one recipe's features, over five splits of a data set."""

import argparse

import numpy as np
from sklearn.base import clone

import hsm_rs
from hsm_rs._evaluation import text
from hsm_rs._evaluation.protocol import evaluate
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--train-per-class", type=int, help="default: half of the images")
    args = parser.parse_args()
    recipe = hsm_rs.make_recipe(args.recipe, random_state=0)
    relationships = {
        "SPM": "identity",
        "SPM by area": np.diag(hsm_rs.Layout(recipe["encoder"].layout).areas),
        "Eq. 7": "shared",
        "weighted": "weighted",
    }
    methods = {
        name: clone(recipe[1:]).set_params(classifier__relationship=relationship)
        for name, relationship in relationships.items()
    }
    protocol = Protocol(train_per_class=args.train_per_class)
    result = evaluate(read_dataset(args.data), recipe["encoder"], methods, protocol)
    print(text.aligned(text.result_rows(result)), text.describe_gain(result), sep="\n")


if __name__ == "__main__":
    main()
