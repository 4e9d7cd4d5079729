"""Many rows: the primal solver, the indexes, and features that do not fit in memory.

Each is measured at two sizes a factor of ten apart.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
from inputs import clouds, synthetic
from measure import Row, best, once, with_memory
from sklearn.linear_model import LogisticRegression

import hsm_rs
from hsm_rs._index.compact import as_directions
from hsm_rs.io.datasets import read_dataset


def dense_fit(_):
    for n in (30_000, 300_000):
        for kind in ("like a network's", "overlapping", "far apart"):
            X, y = clouds(n + 5000, 768, 100, kind)
            (X, Z), (y, truth) = np.split(X, [n]), np.split(y, [n])
            ours = hsm_rs.HSMClassifier("linear", n_regions=1)
            peer = LogisticRegression(max_iter=1000)
            seconds = [best(lambda m=m: m.fit(X, y), 3) for m in (ours, peer)]  # noqa: B023
            note = f"accuracy {ours.score(Z, truth):.1%} against {peer.score(Z, truth):.1%}; "
            note += f"the peer takes {peer.n_iter_[0]} iterations"
            work = f"Fit, dense {n:,} x 768, 100 classes, {kind} (synthetic)"
            yield Row(work, "LogisticRegression", *seconds, note=note)


def compact_query(_):
    shape = (5, 100, 0.2, 100, 0.4)
    query = synthetic(1, *shape, seed=99)[0]
    index = hsm_rs.HSMIndex(n_components=128).fit(synthetic(100_000, *shape, seed=0)[0])
    for n in (100_000, 1_000_000):
        while len(index.ids_) < n:
            index.add(synthetic(100_000, *shape, seed=len(index.ids_))[0])
        flat = faiss.IndexFlatIP(128)
        flat.add(as_directions(index.codes_))
        direction = index.code_map_.directions(index._similarity, index._check_input(query))
        assert (flat.search(direction, 5)[1] == index.search(query, 5)[1]).all()
        seconds = best(lambda: index.search(query)), best(lambda: flat.search(direction, 10))  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            hsm_rs.save(index, file := Path(folder, "index.hsm"))
            note = f"{file.stat().st_size / n:.0f} bytes an image; ours also projects the query"
        work = f"One query, compact index of {n:,} (synthetic)"
        yield Row(work, "faiss IndexFlatIP", *seconds, note=note)


def exact_query(scenes):
    for name in ("fast", "bow", "vlad"):
        recipe = hsm_rs.make_recipe(name, random_state=0)
        X = recipe[0].fit_transform(scenes.train, scenes.y)
        queries = recipe[0].transform(scenes.test[::29][:100])
        index = hsm_rs.HSMIndex(recipe[-1].kernel, layout=recipe[0].layout)
        for n in (1500, 15_000):
            index.fit(X[np.arange(n) % len(X)])
            one = best(lambda: index.search(queries[:1]))  # noqa: B023
            batch = best(lambda: index.search(queries)) / 100  # noqa: B023
            work = f"One query, exact index of {n:,}, recipe {name}"
            yield Row(work, "ours, within a batch of 100", one, batch)


def tag_affinity(_):
    for n in (10_000, 100_000):
        X = synthetic(n, 8, 256, 0.2, 10, 0.4, seed=0)[0]
        tags = np.random.default_rng(0).random((n, 80)) < 0.05
        seconds, _, grown = with_memory(lambda: hsm_rs.affinity_matrix(X, tags))  # noqa: B023
        work = f"Affinity of {n:,} x 8 x 256 with 80 tags (synthetic)"
        yield Row(work, "", seconds, None, note=f"{grown / 1e6:.0f} MB")


def _size(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def encoding_disk(scenes):
    data = read_dataset(scenes.folder)
    for name in ("fast", "vlad"):
        for some in (data.take(np.arange(0, len(data), 10)), data):
            with tempfile.TemporaryDirectory() as folder:
                output = Path(folder, "features")
                recipe = hsm_rs.make_recipe(name, random_state=0)
                seconds = once(lambda: hsm_rs.encode_to_file(recipe, some, output))[0]  # noqa: B023
                stored, size = read_dataset(output), _size(folder)
                exact = stored.pipeline[0].transform(some.paths)
                labels = [
                    recipe[-1].fit(X[::2], some.labels[::2]).predict(X[1::2])
                    for X in (stored.X, exact)
                ]
            whole = exact.nbytes if isinstance(exact, np.ndarray) else 8 * exact.matrix.nnz
            note = f"{size / 1e6:,.0f} MB, {size / whole:.1%} of float32; "
            note += f"{np.mean(labels[0] == labels[1]):.2%} equal predictions"
            yield Row(
                f"Encoding {len(some):,} images to a folder, {name}", "", seconds, None, note=note
            )


#: Runs a command with only so many more bytes than it has once it is imported and has run before.
_CAPPED = """
import resource, sys, time, psutil
from hsm_rs.cli import main
allowed, small, large, *arguments = sys.argv[1:]
assert not main([argument.format(small) for argument in arguments])
cap = psutil.Process().memory_info().data + int(allowed)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
start = time.perf_counter()
assert not main([argument.format(large) for argument in arguments])
print(time.perf_counter() - start, file=sys.stderr)
"""


def _write_rows(stem, n):
    X = np.lib.format.open_memmap(f"{stem}.npy", "w+", np.float32, (n, 1, 3072))
    labels = []
    for seed, rows in enumerate(np.array_split(np.arange(n), -(-n // 5000))):
        X[rows, 0], y = clouds(len(rows), 3072, 10, "overlapping", seed)
        labels.append(y)
    np.save(f"{stem}-labels.npy", np.concatenate(labels))
    return X.nbytes


def beyond_memory(_):
    allowed = 240 * 10**6
    learn = ["{}.npy", "--labels", "{}-labels.npy", "--kernel", "linear"]
    commands = [
        ["train", *learn, "-o", "model.hsm"],
        ["evaluate", *learn, "--rounds", "1"],
        ["predict", "model.hsm", "{}.npy"],
        ["search", "{}.npy", "query.npy", "--kernel", "linear"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        _write_rows(f"{folder}/small", 300)
        _write_rows(f"{folder}/query", 1)
        for n in (20_000, 200_000):
            size = _write_rows(f"{folder}/large", n)
            for command in commands:
                line = [sys.executable, "-c", _CAPPED, str(allowed), "small", "large", *command]
                done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                work = f"`hsm {command[0]}` on {n:,} x 3072 (synthetic)"
                note = f"{size / 1e6:,.0f} MB of features, {allowed / 1e6:.0f} MB allowed"
                yield Row(work, "", float(done.stderr.split()[-1]), None, note=note)
