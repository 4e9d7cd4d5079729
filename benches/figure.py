"""Draw the guide's figure: R as the recipe bow learns it from 100 images of each class."""

import argparse

import hsm_rs
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scene15", help="the Scene-15 folder")
parser.add_argument("output", help="a PNG file")
args = parser.parse_args()

data = read_dataset(args.scene15)
train = data.take(Protocol(train_per_class=100).split(data)[0])
model = hsm_rs.make_recipe("bow", random_state=0).fit(train.paths, train.labels)
hsm_rs.plot.region(model["classifier"].R_, "hsm31", 11).savefig(args.output, dpi=80)
