"""What several parts must mean alike."""

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate, judged, trial, verdict_row
from helpers import make_job
from toys import ARMS

from fairtrial.config.errors import UserError
from fairtrial.pipeline import runner
from fairtrial.storage import formats
from fairtrial.studies import registry
from fairtrial.training.criteria import criterion


def test_macro_f1_counts_a_class_that_is_only_predicted_in_choosing_and_in_judging():
    labels, predicted = np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1])
    judged_value = estimate(judged(pd.DataFrame({"label": labels, "prediction": predicted})), "macro_f1").value
    assert criterion("macro_f1", labels, np.eye(3)[predicted], labels) == pytest.approx(5 / 9) == judged_value


@pytest.mark.parametrize("group", ["<60 - >=60", "under 60 - 60 and over"])
def test_a_claim_may_spell_a_bin_either_way(group):
    table = trial({"new": 2, "old": 1}, cases=200)
    table["age"] = table.case.astype(int) % 2 * 20 + 50
    for names in ({50: "<60", 70: ">=60"}, {50: "under 60", 70: "60 and over"}):
        found = verdict_row(table.assign(age=table.age.map(names)), metric="tpr", attribute="age", group=group)
        assert found.group == f"{names[50]} - {names[70]}"


def test_an_earlier_format_is_read_and_a_later_one_refused(monkeypatch, tmp_path):
    monkeypatch.setitem(formats.VERSIONS, "runs", 2)
    assert formats.require("runs", 1, tmp_path) == 1
    with pytest.raises(UserError, match="upgrade fairtrial"):
        formats.require("runs", 3, tmp_path)


def test_a_stage_that_a_library_ends_early_fails():
    def ended(*_):
        raise SystemExit

    with pytest.raises(SystemExit, match="before it had finished"), runner.only_an_end_succeeds():
        ended()


@pytest.mark.parametrize(
    ("name", "untrained"),
    [("fedmme", {"method": "majority"}), ("fairmoe", {"objective": "zero_shot", "experts": {"layers": []}})],
)
def test_an_arm_that_does_not_train_is_not_described_as_trained(cohort, name, untrained):
    def described(**changes):
        settings = make_job(registry.arm_class(name), cohort, ARMS[name], **changes).settings
        return " ".join(settings.describe(64, {}).methods)

    quiet = {"sinkhorn": {"weight": 0}, "variance": {"weight": 0}, "epoch_scores": False} if name == "fairmoe" else {}
    assert "3 epochs" in described() and "epoch" not in described(**untrained, **quiet)


@pytest.mark.parametrize(
    ("name", "change", "about", "words"),
    [
        ("skewprune", {"train": {"balance": "group_class"}}, {}, "Training sampled each class within each group of"),
        ("skewprune", {"prune": ["channels"]}, {"kept": {"a": [0]}}, "Pruning removed the"),
        ("skewprune", {"prune": ["channels"], "rule": "random"}, {"kept": {"a": [0]}}, "chosen at random"),
        ("fairmoe", {"train": {"group_dro": 0.1}}, {}, "GroupDRO"),
        ("fairmoe", {"shuffle_groups": True}, {}, "shuffled groups"),
        ("fedmme", {"method": "fedavg"}, {}, "averaged (FedAvg), in 1 round"),
        ("fedmme", {"side": {"kind": "shuffled"}}, {}, "another image's report"),
        ("fedmme", {"train": {"augment": {"rotate": 10}}}, {}, "rotations by up to 10 degrees"),
    ],
)
def test_a_description_follows_what_the_run_did(cohort, name, change, about, words):
    def described(about, **changes):
        settings = make_job(registry.arm_class(name), cohort, ARMS[name], **changes).settings
        return " ".join(settings.describe(64, about).methods)

    assert words in described(about, **change) and words not in described({})


def test_a_rule_that_selected_nothing_is_not_described_as_pruning(cohort):
    settings = make_job(registry.arm_class("skewprune"), cohort, ARMS["skewprune"], prune=["channels"]).settings
    assert "The rule selected no unit, so nothing was pruned." in settings.describe(64, {"kept": {}}).methods
