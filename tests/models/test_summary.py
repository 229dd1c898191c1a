import pickle

import numpy as np

from gmmrs import Candidate, DiagGmm, History, Repairs, Trainer

NAMES = ["<script>alert(1)</script>", "bell\a"]
GMM = DiagGmm([0.25, 0.75], [[1, 2], [3, 4]], [[1, 4], [9, 16]], feature_names=NAMES)


def test_the_summary_is_what_info_prints(cli, tmp_path):
    repairs = Repairs(starved=[1], floored={0: 2}, shrunk={1: 0.25})
    gmm = GMM.with_history(History([-3.5], repairs=repairs))
    gmm.save(tmp_path / "m.gmm")
    summary = gmm.summary()
    assert cli("info", "m.gmm").stdout == f"{summary}\n" == f"{summary!r}\n"
    for part in ["0.7500", "4 ± 4", "-3.5", "starved", "0 (2 directions)", "1 (25%)"]:
        assert part in summary
    assert pickle.loads(pickle.dumps(summary))._repr_html_() == gmm._repr_html_()


def test_names_stay_text():
    page = GMM._repr_html_()
    assert "<th>&lt;script&gt;alert(1)&lt;/script&gt;</th>" in page
    assert "<script" not in page
    assert "\a" not in page + GMM.summary()


def test_a_choice_shows_its_best_candidates():
    x = np.random.default_rng(0).normal(size=(200, 2)) + 8 * (np.arange(200) % 2)[:, None]
    gmm = Trainer(range(1, 4), ["EII", "full"], criterion="icl").fit(x)
    heading, best, *_ = gmm.summary().split("\n\n")[1].splitlines()
    assert heading.split() == ["best", "of", "6", "components", "ICL"]
    assert best.split() == ["EII", "2", f"{gmm.icl(x):.1f}"]
    assert "lost" not in gmm.summary()


def test_a_winner_that_is_not_the_lowest_is_explained():
    history = History(candidates=[Candidate("diag", 2, 10.0), Candidate("diag", 3, 5.0)])
    assert "The lowest candidate lost" in GMM.with_history(history).summary()
