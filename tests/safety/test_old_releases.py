"""What 0.1.0 saved still opens, and what we pickle names nothing that may move."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmrs
from gmmrs.formats import native
from gmmrs.io.native import encode

FIXTURES = Path(__file__).parents[1] / "fixtures"
PICKLES = FIXTURES / "pickles-0.1.0"
EXPECTED = np.load(PICKLES / "expected.npz")
NAMES = sorted(path.stem for path in PICKLES.glob("*.pkl"))


def old(name):
    if name.startswith("estimator"):
        pytest.importorskip("sklearn")
    return pickle.loads((PICKLES / f"{name}.pkl").read_bytes())


def paths_in(data):
    paths = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add((module, name))
            return super().find_class(module, name)

    Spy(io.BytesIO(data)).load()
    return {(module, name) for module, name in paths if module.startswith("gmmrs")}


@pytest.mark.parametrize("name", NAMES)
def test_a_new_pickle_names_public_paths_alone(name):
    value = old(name)
    data = pickle.dumps(value)
    assert type(pickle.loads(data)) is type(value)
    assert paths_in(data)
    for module, attribute in paths_in(data):
        assert module in ("gmmrs", "gmmrs.sklearn")
        assert attribute in sys.modules[module].__all__


def test_an_old_pickle_opens_before_gmmrs_is_imported():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    data = (PICKLES / "Trainer-online.pkl").read_bytes()
    result = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert result.stdout.startswith(b"<Trainer n_components=2, covariance='full'>"), result.stderr


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("version-1/*")), ids=lambda path: path.stem)
def test_an_old_pickle_holds_what_its_file_does(path):
    assert encode(old(path.stem)) == encode(gmmrs.load(path))


def test_an_old_model_keeps_its_names_and_history():
    gmm = old("fitted")
    assert gmm.feature_names == ("a", "b")
    assert_allclose(gmm.log_likelihood(EXPECTED["batch"]), EXPECTED["fitted"], 1e-12)
    assert gmm.history == old("History")
    assert_array_equal(gmm.history.log_likelihood, EXPECTED["curve"])
    assert list(gmm.history.bic) == [1, 2, 3] and gmm.history.doubts == []


def test_a_version_1_history_gets_its_names(tmp_path, monkeypatch):
    _, record = native.decode_record((FIXTURES / "version-1" / "DiagGmm.gmm").read_bytes())
    record.fields["history"] = [[-3.0, -2.0], [-4.0], True, [[1], [2], [[0, 3]]], 5, [[2, 9.5]]]
    with monkeypatch.context() as patch:
        patch.setattr(native, "VERSION", 1)
        (tmp_path / "old").write_bytes(native.encode_record("DiagGmm", record))
    expected = gmmrs.History(
        log_likelihood=[-3.0, -2.0],
        valid_log_likelihood=[-4.0],
        converged=True,
        repairs=gmmrs.Repairs(starved=[1], removed=[2], floored={0: 3}),
        moves=5,
        bic={2: 9.5},
    )
    gmmrs.load(tmp_path / "old").save(tmp_path / "new")
    assert gmmrs.load(tmp_path / "new").history == expected
    assert native.decode_record((tmp_path / "new").read_bytes())[1].fields["history"]["moves"] == 5


def test_a_version_2_history_opens_whole():
    path = FIXTURES / "version-2" / "history.gmm"
    stored = native.decode_record(path.read_bytes())[1].fields["history"]
    history = gmmrs.load(path).history
    again = native.decode_record(encode(gmmrs.load(path)))[1].fields["history"]
    assert stored.pop("repairs").items() <= again["repairs"].items()
    assert stored.items() <= again.items()
    assert [each.n_components for each in history.candidates] == list(history.bic) == [1, 2, 3]


def test_old_settings_open_whole():
    rule = old("UpdateRule")
    assert (rule.update, rule.variance_floor, rule.prior.relevance) == ("mv", (0.1, 0.2), 4)
    assert rule.prior.model.n_components == 2
    trainer = gmmrs.Trainer(2, "full", init="split", max_iter=7, tol=0, seed=3, reg_covar=0.5)
    settings = old("Trainer").settings
    assert not settings.accelerates and not settings.searches
    for name in ("sizes", "covariance", "init", "max_iter", "tol", "seed", "reg_covar"):
        assert getattr(settings, name) == getattr(trainer.settings, name)


def test_old_online_fits_go_on():
    batch = EXPECTED["batch"]
    assert_allclose(old("Trainer-online").partial_fit(batch).means, EXPECTED["trainer_online"])
    assert_allclose(old("estimator-online").partial_fit(batch).means_, EXPECTED["estimator_online"])
    means = old("Trainer-early").partial_fit(batch).means
    assert_allclose(np.sort(means, axis=0), [[0, 0], [5, 5]], atol=0.5)


def test_an_old_estimator_scores_as_it_did():
    frame = pytest.importorskip("pandas").DataFrame(EXPECTED["batch"], columns=["a", "b"])
    estimator = old("estimator")
    assert_allclose(estimator.score_samples(frame), EXPECTED["estimator"], 1e-12)
    assert estimator.model_.feature_names == ("a", "b") and estimator.model_.history.converged
    assert old("estimator-unfitted").fit(frame).covariances_.shape == (2, 2)


def test_an_old_dataset_gives_its_rows():
    assert old("Dataset").read().shape == (4, 1)


def test_an_old_dataset_opens_its_files(tmp_path):
    # The pickle holds absolute names, in a folder of this one.
    folder = b"/tmp/gmmrs-fixture"
    data = (PICKLES / "Dataset-files.protocol-0").read_bytes()
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    np.array([5, 6], ">f8").tofile(tmp_path / "b.raw")
    np.savez(tmp_path / "c.npz", x=[[7.0, 8.0]], y=[[0.0, 0.0]])
    np.save(tmp_path / "d.npy", [[9.0, 10.0]])
    dataset = pickle.loads(data.replace(folder, tmp_path.as_posix().encode()))
    assert_array_equal(dataset.read().ravel(), [4, 6, 8, 10])
