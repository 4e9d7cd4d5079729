"""Threads, forks, interrupts and memory caps."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import hsm_rs
from hsm_rs import HSMClassifier
from hsm_rs._runtime import serial_blas, thread_count
from reference import correlation, histograms
from running import posix, script

X, y = histograms(300, N=7, d=150, classes=20)
WORK = {
    "kernel": lambda n_jobs: hsm_rs.hsm_kernel(X, R=correlation(7), n_jobs=n_jobs),
    "affinity": lambda n_jobs: hsm_rs.affinity_matrix(X, y, kernel="hi", n_jobs=n_jobs),
    "gram": lambda n_jobs: (
        HSMClassifier(store="gram", n_jobs=n_jobs).fit(X, y).decision_function(X)
    ),
    "primal": lambda n_jobs: (
        HSMClassifier(store="primal", n_jobs=n_jobs).fit(X, y).decision_function(X)
    ),
    "compact": lambda n_jobs: hsm_rs.HSMIndex(n_components=16, n_jobs=n_jobs).fit(X).search(X),
    "stream": lambda n_jobs: (
        HSMClassifier(store="stream", n_jobs=n_jobs).fit(X, y).decision_function(X)
    ),
}


@pytest.mark.parametrize("name", WORK)
def test_results_do_not_depend_on_the_threads(name):
    expected = WORK[name](1)
    with ThreadPoolExecutor(3) as pool:  # and they may run at once
        for result in pool.map(WORK[name], [2, 2, 8]):
            assert_array_equal(result, expected)


@pytest.mark.parametrize("recipe", ["bow", "sparse-ssh", "fisher", "vlad", "best"])
def test_recipes_do_not_depend_on_the_threads(recipe, images):
    options = {"n_words": 12, "max_iter": 3, "max_samples": 5000, "random_state": 0}
    one, *others = (
        hsm_rs.make_recipe(recipe, n_jobs=n, **options)
        .fit(*images)
        .decision_function(images[0][:5])
        for n in (1, 2, 8)
    )
    assert_array_equal(others, [one, one])


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"])
def test_thread_limits_are_honoured(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    assert (thread_count(-1), thread_count(3)) == (1, 3)


def test_threads_do_not_take_turns_at_blas():
    both_inside = threading.Barrier(2, timeout=30)

    def blas_threads(_):
        with serial_blas():
            both_inside.wait()
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = threadpool_info()
    with ThreadPoolExecutor(2) as pool:
        assert [1 in counts for counts in pool.map(blas_threads, range(2))] == [True, True]
    assert threadpool_info() == before


@posix
def test_ctrl_c_stops_the_semidefinite_program():
    assert (
        script("""
        import scs
        solve = scs.SCS.solve  # SCS takes the signal itself, so it must come while SCS runs
        interrupt = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
        scs.SCS.solve = lambda *a, **k: interrupt.start() or solve(*a, **k)
        try:
            learn_relationship(random((200, 200)) - 0.5, gamma=1e-6, penalty="l1")
        except KeyboardInterrupt:
            print("stopped")
    """)[-1]
        == "stopped"
    )


@posix
def test_a_forked_child_gets_its_own_threads():
    assert script("""
        X, y = random((500, 4, 200)), np.arange(500) % 3
        work = lambda: hsm_rs.HSMClassifier(n_jobs=2).fit(X, y).decision_function(X)
        expected = work()
        if not os.fork():
            os._exit(int((work() != expected).any()))
        print(os.wait()[1])
    """) == ["0"]


@posix
@pytest.mark.parametrize(
    "call",
    [
        # Each would take many minutes, so only an interrupt ends it before the script's limit.
        "hsm_kernel(random((3000, 60, 100)), R=np.ones((60, 60)), kernel='power_mean', p=-2)",
        "HSMClassifier(C=1e9, max_iter=10**9).fit(random((3000, 2, 2)), np.arange(3000) % 2)",
        "SparseCoding(64, max_iter=10**9).fit(random((3, 99, 99)))",
        "BagOfWords(codebook=np.eye(128)).fit([]).transform([random((600, 600))] * 9999)",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    assert script(f"""
        threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(hsm_rs.hsm_kernel([[[2.0]]]).item())
    """) == ["2.0"]


def test_importing_is_light():
    assert (
        script(
            """
        import sys
        from hsm_rs.cli import parser
        print("sklearn" in sys.modules)
        hsm_rs.HSMClassifier().fit(random((20, 3, 4)), np.arange(20) % 2)
        print("cvxpy" in sys.modules, "matplotlib" in sys.modules)
    """,
            "hsm_kernel",
        )
        == ["False"] * 3
    )
