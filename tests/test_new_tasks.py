"""The design and the claims that `fairtrial new` writes for each kind of task."""

import numpy as np
import pandas as pd
import pytest
from helpers import fairtrial
from running import dvc
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from tasks import FINDINGS, as_lists, patients, write_raw

from fairtrial.config import params
from fairtrial.config.errors import UserError
from fairtrial.project.starter import Starter, given_features
from fairtrial.project.survey import Headers, Survey, survey

EACH_FINDING = [word for name in FINDINGS for word in ("--label", name)]


def new(folder, table, vectors, *flags):
    path = write_raw(folder / "raw", table, vectors)
    given = ["--table", path, "--image", "image", "--features", path.with_name("a.parquet"), "--group", "sex"]
    said = fairtrial("new", folder / "trial", *given, *flags)
    return said, params.load(folder / "trial/params.yaml")


def judged(project):
    dvc(project, "repro", "judge_classifier")
    rows = pd.read_parquet(project / "data/runs/classifier/main/predictions.parquet").query(
        "arm == 'plain' and split == 'test'"
    )
    estimates, claims = (
        pd.read_csv(project / f"results/classifier/main/{name}.csv", dtype={"finding": str})
        for name in ("estimates", "claims")
    )
    overall = estimates[(estimates.arm == "plain") & estimates.attribute.isna()].fillna({"finding": ""})
    return rows, overall.set_index(["metric", "finding"]).value, claims.fillna({"finding": ""}).set_index("claim")


def test_findings_reach_a_verdict_on_their_mean(tmp_path):
    table, vectors = patients()
    said, _ = new(
        tmp_path, table.assign(Hernia=table.index < 12), vectors, "--findings", *EACH_FINDING, "--label", "Hernia"
    )
    assert "Findings left out: Hernia (6 with" in said
    rows, estimates, claims = judged(tmp_path / "trial")
    areas = rows.groupby(["finding", "seed", "fold"]).apply(lambda own: roc_auc_score(own.label == "1", own.score))
    assert estimates["auc", ""] == pytest.approx(areas.mean(), abs=0.005)
    assert claims.finding.tolist() == [""] * 3 and claims.outcome["positive_control"] == "holds"


def test_grades_with_a_given_split_reach_a_verdict_on_these_fitted_models(tmp_path):
    table, vectors = patients()
    table["split"] = np.repeat(["train", "test"], 200)
    _, written = new(tmp_path, table, vectors, "--label", "grade", "--ordinal", "--cut", 2)
    assert (
        written["classifier"]["main"]["train"]["seeds"] == [0, 1]
        and "folds" not in written["classifier"]["main"]["train"]
    )
    rows, estimates, claims = judged(tmp_path / "trial")
    grades = rows.query("finding == '' and seed == 0")
    kappa = cohen_kappa_score(grades.label, grades.prediction, weights="quadratic")
    assert estimates["qwk", ""] == pytest.approx(kappa, abs=1e-4)
    claimed = claims.loc[["alike_by_sex", "balancing_helps"]]
    assert claimed.finding.tolist() == [">=2"] * 2 and claimed.statement.str.startswith("As fitted here").all()
    assert claims.about.str.contains("fitted model").all() and claims.outcome["positive_control"] == "holds"


@pytest.mark.parametrize("form", ["lists", "rows", "answers"])
def test_the_form_of_a_table_of_findings_is_recognised(tmp_path, form):
    table, vectors = patients()
    lists = table[["image"]].assign(label=as_lists(table))
    written = {
        "lists": lists,
        "rows": lists.assign(label=lists.label.str.split("|")).explode("label"),
        "answers": table.melt("image", FINDINGS, "finding", "label"),
    }[form]
    path = write_raw(tmp_path, written, vectors)
    found = survey(
        path, Headers("image", "label", None, [], {"findings": True}, features={"a": tmp_path / "a.parquet"}), []
    )
    assert found.classes == FINDINGS and found.cases.label.tolist() == list(table[FINDINGS].itertuples(False, None))


def trial_for(tmp_path, subjects, groups, task="classes", classes=("0", "1"), cuts=()):
    cases = pd.DataFrame({"subject": range(subjects), "site": np.resize(groups, subjects)})
    settings = {"file": "labels.csv", "columns": {"label": "ill", "split": None}, "attributes": ["site"]}
    found = Survey(settings, cases, list(classes), "patient", [], task, list(cuts))
    (tmp_path / "params.yaml").write_text(Starter(found, tmp_path, given_features(["a", "b"])).text())
    return params.load(tmp_path / "params.yaml")["classifier"]["main"]


def test_a_large_cohort_has_folds_too(tmp_path):
    train = trial_for(tmp_path, 100_000, ["x", "y"])["train"]
    assert (train["folds"], train["seeds"]) == (5, [0, 1])


@pytest.mark.parametrize(
    ("groups", "expected"),
    [("xy", {"metric": "positive_auc", "group": "x - y"}), ("xyz", {"metric": "positive_auc_gap"})],
)
def test_balancing_is_claimed_to_close_a_share_of_the_gap(tmp_path, groups, expected):
    [comparison] = trial_for(tmp_path, 60, list(groups))["judge"]["claims"]["balancing_helps"]["comparisons"]
    assert comparison == {"arm": "balanced", "control": "a", "attribute": "site", "margin": "25%"} | expected


def test_grades_are_claimed_by_kappa_and_each_cut_by_group(tmp_path):
    claims = trial_for(tmp_path, 60, ["x", "y"], "grades", "0123", "13")["judge"]["claims"]
    found = {
        name: (one["metric"], one.get("finding")) for name, claim in claims.items() for one in claim["comparisons"]
    }
    assert found == {
        "beats_b": ("qwk", None),
        "alike_by_site_cut1": ("sensitivity", ">=1"),
        "alike_by_site_cut3": ("sensitivity", ">=3"),
        "balancing_helps_cut1": ("positive_auc", ">=1"),
        "balancing_helps_cut3": ("positive_auc", ">=3"),
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "grade", "--cut", 2, "--positive", 3], "use --cut"),
        ([*EACH_FINDING, "--ordinal"], "does not go with grades"),
        (["--label", "Edema", "--findings"], "a repeated --label"),
        (["--label", "words", "--ordinal"], "--grades LOWEST"),
    ],
)
def test_flags_that_do_not_fit_are_refused_in_their_own_words(tmp_path, flags, message):
    table, vectors = patients()
    with pytest.raises(UserError, match=message):
        new(tmp_path, table.assign(words=table.grade.map("abcd".__getitem__)), vectors, *flags)
    assert not (tmp_path / "trial").exists()
