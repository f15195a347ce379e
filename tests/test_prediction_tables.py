"""Predictions as researchers keep them give the result of the tidy table, or a message whose hint works."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from evaluation.samples import trial
from helpers import fairtrial
from scipy.special import logit

from fairtrial.config.errors import UserError
from fairtrial.evaluation.results import Evaluation

TIDY = trial({"new": 2, "old": 1}, cases=120, seeds=1).drop(columns=["seed", "subject"])
ONE = TIDY[TIDY.arm == "new"].drop(columns=["arm", "case"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Pages and exports are slow, and are tested in test_audit and test_pages.
    monkeypatch.setattr("fairtrial.reporting.audit.write_audit", lambda page, out: page.audit.write(out) or [])


def audited(table, *options, **saving):
    """The values of AUC and accuracy, and what was printed."""
    if table is not None:
        table.to_csv("table.csv", **{"index": False} | saving)
    said = fairtrial("audit", *([] if table is None else ["table.csv"]), *options, "--out", "out", "--resamples", 100)
    rows = Evaluation.read("out").estimates.query("metric in ['auc', 'accuracy'] and attribute in ['', 'sex']")
    return rows.value.round(9).tolist(), said


of_the_tidy_table = cache(lambda: audited(ONE))
of_a_sound_prediction = cache(lambda: audited(ONE.assign(prediction=(ONE.score > 0.9) * 1)))


@pytest.mark.parametrize(
    ("table", "options", "saving"),
    [
        (ONE.assign(score=logit(ONE.score)), ["--logits"], {}),
        (ONE.assign(score=logit(ONE.score) * 500), ["--logits"], {}),
        (ONE.assign(score=ONE.score * 100), [], {}),
        (ONE.assign(score=ONE.score * 100), ["--percent"], {}),
        (ONE.assign(score=1 - ONE.score), ["--class-score", "0:score"], {}),
        (ONE.assign(logit_0=3.0, logit_1=3 + logit(ONE.score)).drop(columns="score"), ["--logits"], {}),
        (ONE.assign(prob_0=1 - ONE.score).rename(columns={"score": "prob_1"}), [], {}),
        (ONE.assign(label=np.where(ONE.label, "yes", "no")).rename(columns={"score": "p_yes"}), [], {}),
        (
            ONE.assign(label=np.where(ONE.label, "mel", "nv")).rename(columns={"score": "mel_pred"}),
            ["--positive", "mel"],
            {},
        ),
        (
            ONE.assign(label=np.where(ONE.label, "Case", "Control"), Control=1 - ONE.score).rename(
                columns={"score": "Case"}
            ),
            ["--positive", "Case"],
            {},
        ),
        (ONE.assign(label=np.where(ONE.label, "Mass|Edema", ["Mass", "None"] * 60)), ["--positive", "edema"], {}),
        (
            ONE.assign(label=np.where(ONE.label, ["1", "-1"] * 60, ["0", ""] * 60)),
            ["--blank", "negative", "--uncertain", "positive"],
            {},
        ),
        (
            ONE.assign(label=np.where(ONE.label, ["Mass|Edema", "Edema"] * 60, ["Mass", ""] * 60)),
            ["--positive", "edema", "--blank", "negative"],
            {},
        ),
        (ONE.assign(score=ONE.score.mask(ONE.score == ONE.score.max(), 1.0000001)), [], {}),
        *(
            (ONE, [], {"index": True, "index_label": False, "sep": sep, "quoting": csv.QUOTE_NONNUMERIC})
            for sep in "\t ,"
        ),
    ],
)
def test_one_model(table, options, saving):
    assert audited(table, *options, **saving)[0] == of_the_tidy_table()[0]


def test_a_column_or_a_file_for_each_model():
    expected = audited(TIDY)[0]
    wide = TIDY.pivot_table("score", ["case", "label", "sex"], "arm").reset_index()
    assert audited(wide, "--score", "new", "--score", "old")[0] == expected
    wide[["case", "label", "sex"]].to_csv("labels.csv", index=False)
    for seed, arm in enumerate(("new", "old")):
        wide.assign(score=wide[arm])[["case", "score"]].sample(frac=1, random_state=seed).to_csv(
            f"{arm}.csv", index=False
        )
    values, said = audited(None, "new.csv", "old.csv", "--labels", "labels.csv", "--compare", "new:old")
    assert values == expected and "holds: new is better than old" in said
    Path("old.csv").write_text(Path("old.csv").read_text() + "stranger,0.5\n")
    with pytest.raises(UserError, match=r"old\.csv: column 'case' names cases that labels\.csv lacks: row 122"):
        audited(None, "new.csv", "old.csv", "--labels", "labels.csv")


def test_rows_are_not_paired_by_position_against_an_id():
    table = TIDY.rename(columns={"case": "Image ID"}).drop(columns="sex")
    in_order, ranked = audited(table)[0], table.sort_values(["arm", "label", "score"])
    with pytest.raises(UserError, match=r"Pass --case image_id$"):
        audited(ranked)
    assert audited(ranked, "--case", "image_id")[0] == in_order


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (ONE.assign(prediction=(ONE.score >= 0.5) * 1, score=np.maximum(ONE.score, 1 - ONE.score)), "disagree"),
        (ONE.assign(prediction=1, label=[-1, 0, 1] * 40).drop(columns="score"), "counts as a third class"),
        (ONE.assign(age=["090Y", "90+", "414", *map(str, range(117))]), "1 impossible ages"),
    ],
)
def test_what_looks_wrong_is_said(table, warning):
    assert warning in audited(table)[1] and warning not in of_a_sound_prediction()[1]


def test_ids_that_mean_unknown_or_are_rounded_merge_no_patients():
    audited(ONE.assign(subject=["n/a", "Unknown"] * 60))
    assert Evaluation.read("out").estimates.subjects[0] == 120
    with pytest.raises(UserError, match="a spreadsheet has rounded"):
        audited(ONE.assign(subject="1.00200E+11"))


def test_subjects_sites_and_labels_mean_what_they_do_in_a_cohort():
    subjects = [f"{'Pp'[n % 2]}{n // 2}" for n in range(120)]
    audited(ONE.assign(subject=subjects, site=np.arange(120) % 12, dose=np.arange(120) % 12))
    estimates = Evaluation.read("out").estimates
    assert estimates.subjects[0] == 60
    groups = estimates.groupby("attribute").group.agg(set)
    assert groups["site"] >= set(map(str, range(12))) and groups["dose"] >= {"<5.5", ">=5.5"}
    with pytest.raises(UserError, match="spell yes and no in several ways"):
        audited(ONE.assign(label=["yes", "no", "-1"] * 40))


def test_a_repeated_option_is_refused():
    with pytest.raises(UserError, match="--label is given 2 times"):
        audited(ONE, "--label", "sex", "--label", "label")


def test_an_encoding_is_named_or_noted():
    table = ONE.assign(site=["Málaga", "Oslo"] * 60)
    assert "read as Windows-1252" in audited(table, encoding="cp1252")[1]
    assert "read as" not in audited(table, "--encoding", "cp850", encoding="cp850")[1]
    assert "Málaga" in set(Evaluation.read("out").estimates.group)
