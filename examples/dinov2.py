"""Classify a folder of images from DINOv2's patch tokens, pooled over regions.

    pip install torch transformers
    python examples/dinov2.py FOLDER --train-per-class 100

The model, facebook/dinov2-small, is downloaded from huggingface.co on first use.
"""

import argparse

import numpy as np
import torch
from sklearn.pipeline import make_pipeline
from tqdm import tqdm
from transformers import AutoModel

import hsm_rs
from hsm_rs._evaluation import text
from hsm_rs._evaluation.protocol import evaluate
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset

SIDE, PATCHES, BATCH = 224, 16, 16
#: The statistics that the model was trained with.
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def prepare(path):
    """Stretch the whole image to the model's size; a crop would move the regions."""
    pixels = torch.from_numpy(hsm_rs.read_image(path, color=True)).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(pixels, (SIDE, SIDE), mode="bicubic", antialias=True)
    return (resized - MEAN) / DEVIATION


@torch.inference_mode()
def region_features(paths):
    model, parts = AutoModel.from_pretrained("facebook/dinov2-small").eval(), []
    for start in tqdm(range(0, len(paths), BATCH), disable=None):
        batch = torch.cat([prepare(path) for path in paths[start : start + BATCH]])
        tokens = model(pixel_values=batch).last_hidden_state[:, 1:]  # without the class token
        maps = tokens.reshape(len(batch), PATCHES, PATCHES, -1).numpy()
        parts.append(hsm_rs.pool_regions(maps, "hsm31", channel_axis=-1))
    return hsm_rs.RegionNormalizer(power=1).transform(np.concatenate(parts))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="a folder per class")
    parser.add_argument("--train-per-class", type=int, help="default: half of each class")
    args = parser.parse_args()

    data = read_dataset(args.folder)
    data.X = region_features(data.paths)
    # The tokens are signed, so the kernel is linear. Cross-validation keeps R = I if HSM loses.
    classifiers = {
        "SPM": hsm_rs.HSMClassifier("linear", relationship="identity"),
        "HSM": hsm_rs.HSMClassifier("linear"),
        "cross-validated": hsm_rs.HSMClassifierCV("linear"),
    }
    methods = {name: make_pipeline(classifier) for name, classifier in classifiers.items()}
    result = evaluate(data, None, methods, Protocol(train_per_class=args.train_per_class))
    print(text.aligned(text.result_rows(result)))


if __name__ == "__main__":
    main()
