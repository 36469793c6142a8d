import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels import _progress
from bayesmodels._runs import repeating
from bayesmodels.bootstrap import nonparametric

X = np.random.default_rng(0).normal(size=40)
SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1}
    options["scheduler_kwargs"] = {"allowed_failures": 0, "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"]["dashboard"] = False
    folder = str(tmp_path_factory.mktemp("dask"))
    with (
        distributed.LocalCluster(
            **options, threads_per_worker=2, local_directory=folder
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
    else:
        threads = request.param == "threads"
        with ThreadPoolExecutor(3) if threads else ProcessPoolExecutor(2, SPAWN) as pool:
            yield pool


def test_one_seed_gives_the_same_numbers_anywhere(executor):
    def runs(**where):
        yield nonparametric(lambda x: x.std(), X, draws=203, **where).replicates
        yield bm.bootstrap.block(np.median, X, draws=50, **where).replicates
        yield bm.bootstrap.parametric(bm.Coin(), "HHTHTTTHH", draws=20, **where).replicates
        exact = lambda y, random_seed: bm.Coin().posterior(y)  # noqa: E731
        yield bm.sbc(bm.Coin(), n=5, fit=exact, simulations=8, **where).ranks

    here, there = runs(random_seed=1), runs(random_seed=1, executor=executor)
    for serial, shared, other in zip(here, there, runs(random_seed=2), strict=True):
        assert np.array_equal(serial, shared)
        assert not np.array_equal(serial, other)


def test_failures_are_the_same_anywhere(executor):
    def run(**where):
        with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
            result = nonparametric(lambda x: 1 / int(x[0] < 1), X, draws=60, random_seed=0, **where)
        return result.failures

    assert run() == run(executor=executor)


def test_the_split_does_not_matter(monkeypatch):
    def run(**where):
        return nonparametric(np.mean, X, draws=101, random_seed=0, **where).replicates

    with ThreadPoolExecutor(2) as pool:
        for jobs in (1, 3, 1000):
            monkeypatch.setattr(repeating, "_JOBS", jobs)
            assert np.array_equal(run(executor=pool), run())
    assert len(np.unique(run())) == 101


def test_a_process_pools_worker_dies():
    with ProcessPoolExecutor(1, SPAWN) as pool:
        result = nonparametric(lambda x: os.getpid(), X, draws=4, executor=pool)
        assert result.estimate not in result.replicates
        _a_worker_dies(pool)


def test_a_dask_worker_dies(client):
    _a_worker_dies(client.get_executor())


def _a_worker_dies(executor):
    whole = nonparametric(np.mean, X, draws=400, random_seed=3).replicates
    fatal = float(whole[200])

    def mean(x):
        return os._exit(1) if x.mean() == fatal else x.mean()

    with pytest.warns(RuntimeWarning, match="of 400 replicates were finished: a worker died"):
        result = nonparametric(mean, X, draws=400, random_seed=3, executor=executor)
    assert not result.complete
    assert "a worker died" in repr(result)
    assert 2 <= len(result.replicates) < 400
    assert np.isin(result.replicates, whole).all()


@pytest.mark.parametrize("threads", [False, True])
def test_an_interrupted_run_keeps_what_was_finished(threads):
    whole = nonparametric(np.mean, X, draws=400, random_seed=3).replicates

    def mean(x):
        if x.mean() == whole[200]:
            raise KeyboardInterrupt
        return x.mean()

    with ThreadPoolExecutor(1) as pool, pytest.warns(RuntimeWarning, match="interrupted"):
        result = nonparametric(
            mean, X, draws=400, random_seed=3, executor=pool if threads else None
        )
    assert not result.complete
    assert np.array_equal(result.replicates[:200], whole[:200])
    assert whole[200] not in result.replicates


def test_an_interrupted_sbc_does_not_pass():
    calls = iter(range(100))

    def fit(y, random_seed):
        if next(calls) == 25:
            raise KeyboardInterrupt
        return bm.Coin().posterior(y)

    with pytest.warns(RuntimeWarning, match="Only 25 of 100"):
        report = bm.sbc(bm.Coin(), n=5, fit=fit, simulations=100, random_seed=0)
    assert (report.passed, report.complete) == (False, False)
    assert report.verdict.startswith("INCONCLUSIVE")
    assert list(report.ranks.index) == list(range(25))


def test_nothing_finished_is_an_error(client):
    with ThreadPoolExecutor(1) as pool:
        lock = threading.Lock()
        with pytest.raises(TypeError, match="pickled"):
            nonparametric(lambda x: lock.locked(), X, executor=pool)
    with pytest.raises(RuntimeError, match="took no more work"):
        nonparametric(np.mean, X, executor=pool)
    with pytest.raises(TypeError, match=r"client.get_executor\(\)"):
        nonparametric(np.mean, X, executor=client)


def test_progress_is_shown_once_it_is_slow(monkeypatch, capsys):
    nonparametric(np.mean, X, draws=20)
    assert not capsys.readouterr().err
    monkeypatch.setattr(_progress, "_PATIENCE", -1)
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            nonparametric(np.mean, X, draws=20, executor=executor)
            assert "Replicates: 2 of 20" in capsys.readouterr().err
