"""The probe: a frozen network's pooled output, and logistic regression."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import timm
import torch
from measure import CORES
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

SIZE, BATCH = 224, 16


def regression(y):
    model = LogisticRegression(max_iter=1000)
    return model if y.ndim == 1 else OneVsRestClassifier(model)


class Probe:
    """`channels_last` is PyTorch's faster layout for convolutions, which a user must ask for."""

    def __init__(self, name, channels_last=False, **options):
        self.format = torch.channels_last if channels_last else torch.contiguous_format
        network = timm.create_model(name, pretrained=True, num_classes=0, **options)
        self.network = network.eval().to(memory_format=self.format)
        config = timm.data.resolve_model_data_config(network)
        self.mean, self.std = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))

    def pixels(self, path):
        with Image.open(path) as image:
            image.draft("RGB", (SIZE, SIZE))
            return np.asarray(image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC))

    def features(self, paths):
        parts = []
        with ThreadPoolExecutor(CORES) as pool, torch.inference_mode():
            for start in range(0, len(paths), BATCH):
                pixels = np.array(list(pool.map(self.pixels, paths[start : start + BATCH])))
                batch = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - self.mean) / self.std
                parts.append(self.network(batch.contiguous(memory_format=self.format)).numpy())
        return np.vstack(parts)

    def fit(self, paths, y):
        self.classifier = regression(y).fit(self.features(paths), y)
        return self

    def predict(self, paths):
        return self.classifier.predict(self.features(paths))
