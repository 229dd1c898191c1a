"""A real cluster of two worker processes on loopback."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

import gmmrs
import oracle
from gmmrs import Trainer

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

TRUTH = oracle.random_gmm(0, 3, 3, "full", spread=6)
X = TRUTH.sample(20_000, 0)
SETTINGS = {"n_components": 3, "covariance": "full"}


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def assert_like_local(gmm, weights=None):
    expected = Trainer(**SETTINGS).fit(X, weights)
    np.testing.assert_allclose(gmm.means, expected.means, 1e-9)
    np.testing.assert_allclose(gmm.covariances, expected.covariances, 1e-9, 1e-12)


def test_without_a_cluster():
    assert_like_local(Trainer(**SETTINGS).fit(da.from_array(X, (1500, 2))))


def test_arrays_frames_and_weights(client):
    weights = np.arange(len(X)) % 3
    lazy = da.from_array(X, ((5, 0, 9995, 10_000), 3))
    assert_like_local(Trainer(**SETTINGS).fit(lazy, da.from_array(weights, 7000), lazy), weights)
    frame = dd.from_pandas(pd.DataFrame(X, columns=["a", "b", "c"]), npartitions=3)
    gmm = Trainer(**SETTINGS).fit(frame)
    assert_like_local(gmm)
    assert np.array_equal(gmm.predict(frame[["c", "b", "a"]]).compute(), gmm.predict(X))
    assert gmm.bic(frame) == pytest.approx(gmm.bic(X))


def test_scores_are_lazy(client):
    for name in ["log_likelihood", "posteriors", "predict", "mahalanobis"]:
        lazy, expected = (getattr(TRUTH, name)(x) for x in (da.from_array(X, (6000, 1)), X))
        assert isinstance(lazy, da.Array) and (lazy.shape, lazy.dtype) == (
            expected.shape,
            expected.dtype,
        )
        np.testing.assert_allclose(lazy.compute(), expected)


def test_a_fault_has_its_row_among_all(client):
    bad = X.copy()
    bad[15_000, 1] = np.nan
    for call in Trainer(2).fit, lambda x: TRUTH.log_likelihood(x).compute():
        with pytest.raises(ValueError, match="row 15000, column 1"):
            call(da.from_array(bad, (6000, 3)))


def test_files_through_the_command(client, cli, tmp_path):
    np.save(tmp_path / "a.npy", X[:7000]), np.savetxt(tmp_path / "b.txt", X[7000:])
    options = ["-k", 3, "--covariance", "full"]
    cli("train", "a.npy", "b.txt", *options, "-o", "m", "--scheduler", client.scheduler.address)
    assert_like_local(gmmrs.load(tmp_path / "m"))


def test_workers_read_files_no_more_once_they_hold_them(client, tmp_path):
    np.savetxt(tmp_path / "x.txt", X)

    def remove_the_file(_):
        (tmp_path / "x.txt").unlink(missing_ok=True)

    data = gmmrs.Dataset(tmp_path / "x.txt", on_cluster=True)
    assert_like_local(Trainer(**SETTINGS, callback=remove_the_file).fit(data))


def test_a_worker_dies_part_way(client):
    def kill_a_worker(gmm):
        if gmm.history.n_iter == 1:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    assert_like_local(Trainer(**SETTINGS, callback=kill_a_worker).fit(da.from_array(X, (2000, 3))))
