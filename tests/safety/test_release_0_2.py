"""What 0.2.0 saved opens whole. `fixtures/pickles-0.2.0/make.py` made it."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gmmrs
from gmmrs.formats import native
from gmmrs.io.native import encode

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = FIXTURES / "version-2"
PICKLES = FIXTURES / "pickles-0.2.0"
EXPECTED = np.load(PICKLES / "expected.npz")
BATCH = EXPECTED["batch"]
WORDS = {"VII": "spherical", "VVI": "diag", "EEE": "tied", "VVV": "full"}


def unpickled(name):
    if name.startswith("estimator"):
        pytest.importorskip("sklearn")
    return pickle.loads((PICKLES / f"{name}.pkl").read_bytes())


def is_within(old, new):
    """Later versions may add fields, but must keep these."""
    if isinstance(old, dict):
        return all(name in new and is_within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("path", sorted(FILES.iterdir()), ids=lambda path: path.stem)
def test_a_file_keeps_every_field_and_array(path):
    kind, stored = native.decode_record(path.read_bytes())
    value = gmmrs.load(path)
    _, again = native.decode_record(encode(value))
    assert type(value).__name__ == kind
    # A checkpoint opens as its latest model.
    stored.fields.pop("checkpoint", None)
    assert is_within(stored.fields, again.fields)
    for name in again.arrays if path.stem == "checkpoint" else stored.arrays:
        assert_array_equal(again.arrays[name], stored.arrays[name])


@pytest.mark.parametrize("path", sorted(FILES.glob("[EV]??.gmm")), ids=lambda path: path.stem)
def test_each_structure_scores_as_it_did(path):
    gmm = gmmrs.load(path)
    assert gmm.covariance == WORDS.get(path.stem, path.stem)
    assert_allclose(gmm.log_likelihood(BATCH), EXPECTED[path.stem], 1e-10)


def test_each_kind_of_fit_keeps_its_history():
    names = ("choice", "frozen", "variational", "checkpoint")
    choice, frozen, variational, _ = models = [gmmrs.load(FILES / f"{name}.gmm") for name in names]
    for name, gmm in zip(names, models, strict=True):
        assert_allclose(gmm.log_likelihood(BATCH), EXPECTED[name], 1e-10)
    assert len(choice.history.candidates) == 3 * 14 and choice.history.criterion == "icl"
    assert choice.feature_names == ("a", "b") and choice.history.valid_log_likelihood
    assert frozen.history.frozen == [1] and frozen.n_parameters == 6
    assert sum(variational.history.occupancy) == pytest.approx(200)


def test_speech_models_score_as_they_did():
    assert_allclose(unpickled("Verifier").score([BATCH]), EXPECTED["Verifier"], 1e-8)
    total = unpickled("GmmHmm").log_likelihood(BATCH, ["up", "down"])
    assert_allclose(total, EXPECTED["GmmHmm"], 1e-8)


@pytest.mark.parametrize("name", ["Aligner", "choice", "GmmHmm", "Verifier"])
def test_a_pickle_holds_what_its_file_does(name):
    assert encode(unpickled(name)) == encode(gmmrs.load(FILES / f"{name}.gmm"))


def test_small_values_open():
    assert unpickled("Interval") == ("one", 0.25, 0.5)
    assert vars(unpickled("OneOf")) == vars(gmmrs.OneOf("up", ["down", "up"], []))
    assert isinstance(unpickled("CollapseError"), gmmrs.CollapseError)
    assert_array_equal(unpickled("Dataset").read(), EXPECTED["holed"])


def test_trainers_keep_their_settings():
    same = gmmrs.Trainer(range(1, 4), ["VEV", "diag"], criterion="icl", missing=True, seed=3)
    holed = EXPECTED["holed"]
    assert encode(unpickled("Trainer").fit(holed)) == encode(same.fit(holed))
    frozen = unpickled("Trainer-frozen").fit(BATCH)
    assert_array_equal(frozen.means[1], gmmrs.load(FILES / "VVV.gmm").means[1])
    from_labels = unpickled("Trainer-labels").fit(BATCH)
    assert (from_labels.covariance, from_labels.n_components) == ("EEV", 2)
    prior = unpickled("Trainer-variational").settings.variational
    assert (prior.weight_concentration, list(prior.mean)) == (0.5, [4, 4])


def test_an_online_fit_goes_on():
    # The step may change in detail, but must start from the 400 rows before.
    trainer = unpickled("Trainer-online")
    assert trainer.online.reservoir.n_seen == 400
    means = trainer.partial_fit(BATCH).means
    assert_allclose(np.sort(means, axis=0), np.sort(EXPECTED["online"], axis=0), atol=0.05)


def test_estimators_score_as_they_did():
    assert_allclose(unpickled("estimator-bayesian").score_samples(BATCH), EXPECTED["bayesian"])
    scores = unpickled("estimator-missing").score_samples(EXPECTED["holed"])
    assert_allclose(scores, EXPECTED["missing"], atol=1e-10)
