"""`moments` and its controls as arms of a trial."""

import numpy as np
import pytest
from helpers import logged, run_trial, scores_by_arm
from toys import FROZEN, toy_study

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.pipeline.validation import read_project
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.studies.fedmme.settings import FedMme

FEDERATED = FROZEN | {"method": "moments", "min_cell": 1, "partition": {"clients": 3, "min_cases": 2}}
POOLED = {"method": "moments", "backbone": FROZEN["model"], "image_size": 32}


def test_every_skew_gives_the_classifier_studys_scores_and_local_heads_do_not(cohort, tmp_path):
    arms = {
        f"{method}_{place}": {"method": method, "partition": {"alpha": alpha}}
        for method in ("moments", "head_vote")
        for place, alpha in enumerate((0.1, 10))
    }
    shared = {"attribute": "tone", "moments": {"random_features": 40}}
    federated = scores_by_arm(run_trial(toy_study("fedmme", cohort), cohort, tmp_path / "a", FEDERATED | shared, arms))
    pooled = scores_by_arm(
        run_trial(toy_study("classifier", cohort), cohort, tmp_path / "b", POOLED | shared, {"a": {}})
    )
    for arm in ("moments_0", "moments_1"):
        np.testing.assert_allclose(federated[arm], pooled["a"], atol=1e-6)
    assert np.abs(federated["head_vote_0"] - federated["head_vote_1"]).max() > 0.05


def test_reports_are_read_and_costs_and_small_cells_are_counted(cohort, tmp_path):
    arms = {
        "images": {},
        "text": {"side": {"kind": "reports"}, "vision": False},
        "both": {"side": {"kind": "reports"}},
        "constant": {"side": {"kind": "constant"}},
        "guarded": {"min_cell": 5, "attribute": "tone"},
    }
    tables = run_trial(
        toy_study("fedmme", cohort), cohort, tmp_path, FEDERATED | {"partition": {"kind": "iid", "clients": 2}}, arms
    )
    scores = scores_by_arm(tables)
    assert np.abs(scores["both"] - scores["images"]).max() > 2 * np.abs(scores["constant"] - scores["images"]).max()
    assert logged(tables, "cost", "text", "upload_bytes").value.tolist() == [8 * (12 * 13 / 2 + 2 * 12 + 2)] * 2
    assert (logged(tables, "cost", "images", "feature_seconds").value > 0).all()
    left_out = [logged(tables, "mechanism", arm, "cases_left_out").value.sum() for arm in ("images", "guarded")]
    assert left_out[0] == 0 < left_out[1]


def test_balancing_needs_the_true_groups_to_undo_a_shortcut(tmp_path):
    generate(
        Phantoms(subjects=900, cases_per_subject=1, image_size=32, bias=0.1, signal=1, split={"val": 0.1, "test": 0.3}),
        tmp_path / "c",
    )
    cohort = Cohort.read(tmp_path / "c")
    arms = {"plain": {"moments": {"balance": "class"}}, "cell": {}, "shuffled": {"moments": {"shuffle_groups": True}}}
    settings = POOLED | {"attribute": "tone", "shortcut": {"attribute": "tone", "group": "darker", "strength": 0.9}}
    rows = run_trial(toy_study("classifier", cohort), cohort, tmp_path, settings, arms)["predictions"]
    means = rows[rows.split == "test"].groupby(["arm", "label", "tone"]).score.mean().unstack()
    pull = (means.darker - means.lighter).groupby("arm").mean()
    assert abs(pull.cell) < min(pull.plain, pull.shuffled) / 2


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (FedMme, {"method": "moments"}, "needs a `model`"),
        (FedMme, FEDERATED | {"moments": {"balance": "cell"}}, "needs an `attribute`"),
        (FedMme, FEDERATED | {"moments": {"head": "ridge", "balance": "class"}}, "not balanced"),
        (FedMme, FEDERATED | {"moments": {"random_features": 10000}}, "8192"),
        (FedMme, FEDERATED | {"method": "head_vote", "side": {"kind": "reports"}}, "no side input"),
        (Classifier, POOLED | {"mode": "full"}, "sums frozen features"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, settings, message):
    with pytest.raises(UserError, match=message):
        parse(kind, settings, "arm")


def test_only_an_arm_that_reads_reports_needs_any():
    def problems(arm):
        trial = {"cohort": "a", "train": {"seeds": [0], "arms": {"a": arm}}}
        return read_project({"phantoms": {"a": {}}, "fedmme": {"a": trial}}).problems

    assert problems(FEDERATED) == problems({}) == []
    assert "(arm a): it needs reports" in problems({"side": {"kind": "reports"}})[0]
