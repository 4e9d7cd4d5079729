"""Reading feature files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from inputs import synthetic
from measure import Row, best
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from hsm_rs.io.feature_files import read_features


def libsvm_text(scenes):
    for n, words in ((300, 100), (1500, 1000)):
        X, y = synthetic(n, 31, words, 0.19, 15, 1.0, 0)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "features.txt")
            dump_svmlight_file(X.matrix, y, str(path))
            ours = partial(read_features, path, n_regions=31, width=31 * words, zero_based=True)
            theirs = partial(load_svmlight_file, path, dtype=np.float32)
            work = f"Reading {path.stat().st_size / 1e6:,.0f} MB of LIBSVM text"
            yield Row(work, "`load_svmlight_file`", best(ours), best(theirs))
