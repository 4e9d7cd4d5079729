"""Worker processes on loopback give what one machine gives."""

import itertools
import os
import threading

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import hsm_rs
from hsm_rs import HSMClassifier, RegionFeatures
from hsm_rs._runtime import available_memory
from hsm_rs._runtime import cluster as sharing
from hsm_rs._runtime.residents import Residents
from hsm_rs._stored.rows import spill
from reference import histograms

X, y = histograms(120, classes=5)
SPARSE = RegionFeatures(X.reshape(120, -1), 5)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=10**9,
    ) as local:
        yield local


@pytest.fixture
def eager(monkeypatch):
    """Share work however small it is."""
    monkeypatch.setattr(sharing, "worth_sharing", lambda *_: sharing.worker_count() > 1)


def tasks_of(cluster, work):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        before = cluster.scheduler.n_tasks
        work()
        return cluster.scheduler.n_tasks - before


WORK = {
    "stream": lambda: HSMClassifier(store="stream").fit(X, y).decision_function(SPARSE),
    "primal": lambda: HSMClassifier(store="primal", tol=1e-9).fit(SPARSE, y).decision_function(X),
    "a matrix each": lambda: HSMClassifier(relationship="per_class").fit(X, y).decision_function(X),
    "per class": lambda: (
        HSMClassifier(relationship="per_class", store="stream").fit(SPARSE, y).decision_function(X)
    ),
    "exact": lambda: HSMClassifier(solver="exact").fit(X, y).decision_function(X),
    "search": lambda: np.array(hsm_rs.HSMIndex().fit(X[20:]).search(X[:20], 70)),
}


@pytest.mark.parametrize("name", WORK)
def test_results_equal_one_machines(name, cluster, eager):
    expected = WORK[name]()
    with Client(cluster) as client:
        client.wait_for_workers(2)
        before = cluster.scheduler.transition_counter
        # Float32 sums are cut differently, and the primal solver's steps follow from them.
        assert_allclose(WORK[name](), expected, atol=5e-3 if name == "primal" else 1e-5)
        assert cluster.scheduler.transition_counter > before


@pytest.mark.parametrize("sparse_output", [False, True])
def test_encoding_survives_a_killed_worker(cluster, images, sparse_output):
    paths = images[0] * 40
    encoder = hsm_rs.BagOfWords(20, sparse_output=sparse_output, random_state=0).fit(images[0])
    expected, killed, stop = encoder.transform(paths), [], threading.Event()

    def kill_a_busy_worker():
        while not killed and not stop.wait(0.002):
            for worker in list(cluster.scheduler.workers.values()):
                if not killed and len(worker.processing) > 1 and worker.has_what:
                    killed.append(cluster.workers[worker.name].pid)
                    psutil.Process(killed[0]).kill()

    with Client(cluster) as client:
        client.wait_for_workers(2)
        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        result = encoder.transform(paths)
        stop.set()
        killer.join()
    assert killed
    assert_array_equal(*(a.toarray() if sparse_output else a for a in (result, expected)))


def test_a_union_runs_on_workers(cluster, images):
    parts = [(name, hsm_rs.VLAD(3, descriptor=name, random_state=0)) for name in ("hog8", "color")]
    expected = hsm_rs.EncoderUnion(parts).fit_transform(*images)
    with Client(cluster):
        assert_array_equal(hsm_rs.EncoderUnion(parts).fit_transform(*images), expected)


def test_the_command_line_takes_a_scheduler(cluster, digits, hsm, tmp_path, monkeypatch):
    monkeypatch.chdir(digits)  # the workers run elsewhere
    outputs = []
    for extra in ([], ["--scheduler", cluster.scheduler_address]):
        before = cluster.scheduler.transition_counter
        hsm("encode", ".", "-o", tmp_path / "X.npz", "--words", 20, *extra)
        hsm("train", tmp_path / "X.npz", "-o", tmp_path / "model.hsm", *extra)
        outputs.append(hsm("predict", tmp_path / "model.hsm", ".", "--scores", *extra)[0])
    assert cluster.scheduler.transition_counter > before
    assert outputs[0] == outputs[1]


def test_a_joblib_backend_is_followed(eager):
    expected = WORK["stream"]()
    assert sharing.worker_count() == 0
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert os.getpid() not in sharing.map_shards(lambda _: os.getpid(), [0, 1])
        assert_allclose(WORK["stream"](), expected, atol=1e-6)


def test_a_backend_that_cannot_stream_is_left_alone(images):
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert sharing.worker_count() == 0
        assert hsm_rs.make_recipe(n_words=16, random_state=0).fit(*images).score(*images) == 1


def test_a_shared_gram_matrix_is_built_once_and_here(cluster, eager):
    assert tasks_of(cluster, lambda: HSMClassifier(store="gram").fit(X, y)) == 0
    assert tasks_of(cluster, WORK["stream"]) > 0


def test_only_work_that_outweighs_its_sending_is_shared(cluster):
    assert tasks_of(cluster, WORK["stream"]) == 0
    with Client(cluster):
        assert sharing.worth_sharing(600, tasks=10, bytes_each=10**8, threads_here=1)
        assert not sharing.worth_sharing(600, tasks=10, bytes_each=10**10, threads_here=1)
        assert not sharing.worth_sharing(600, tasks=10, bytes_each=10**8, threads_here=2)


def test_memory_is_judged_where_the_work_runs(cluster, eager, monkeypatch):
    with Client(cluster) as client:
        assert 10**8 < client.submit(available_memory).result() < 9 * 10**8
        assert 10**8 < sharing.worker_memory() < 9 * 10**8
    monkeypatch.setattr(sharing, "worker_memory", lambda: X.nbytes)
    assert tasks_of(cluster, WORK["stream"]) == 0


def test_workers_train_on_more_than_each_holds_and_survive_a_loss(monkeypatch):
    """Each of the workers may take 500 MB, Python included, and the features are 524 MB."""
    random = np.random.default_rng(0)
    labels = np.arange(1024) % 4
    centres = 0.1 * random.standard_normal((4, 1, 512), np.float32)
    parts = (random.standard_normal((1024, 1, 512), np.float32) for _ in range(250))
    features = spill((part + centres[labels] for part in parts), np.float32)
    model = HSMClassifier("linear", store="primal", tol=1e-5)
    expected = model.fit(features, np.tile(labels, 250)).decision_function(features[:500])
    held, rounds, share = {}, itertools.count(), Residents.map
    homes, scatter = set(), Client.scatter

    def noting(self, shard, workers, **options):
        homes.update(workers)
        return scatter(self, shard, workers=workers, **options)

    def killing(self, *arguments):
        if next(rounds) == 4:
            # Dask may have restarted some worker for its memory, which then holds nothing.
            held.update({worker: len(keys) for worker, keys in self.client.has_what().items()})
            fullest = max(held, key=held.get)
            psutil.Process(self.client.run(os.getpid, workers=[fullest])[fullest]).kill()
        return share(self, *arguments)

    monkeypatch.setattr(Client, "scatter", noting)
    monkeypatch.setattr(Residents, "map", killing)
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 500 * 10**6}
    with LocalCluster(n_workers=5, threads_per_worker=1, **options) as local, Client(local):
        first_workers = {nanny.worker_address for nanny in local.workers.values()}
        model.fit(features, np.tile(labels, 250))
    assert len(first_workers & homes) == 5
    assert 0 < max(held.values()) < sum(held.values()) / 2
    assert_allclose(model.decision_function(features[:500]), expected, atol=5e-3)
