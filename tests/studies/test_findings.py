"""The classifier on findings, and on grades with their cuts."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import fairtrial, logged, make_job, run_trial, trial_of
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tasks import FINDINGS, as_lists, cohort_of, patients
from toys import ARMS

from fairtrial.cohorts import findings
from fairtrial.config.errors import UserError
from fairtrial.evaluation.statistics.thresholds import tuned_threshold
from fairtrial.pipeline.validation import read_project
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.studies.classifier.study import STUDY
from fairtrial.training.settings import Train
from fairtrial.training.targets import Findings
from fairtrial.trials.executor import execute
from fairtrial.trials.external_cohort import ExternalCohort
from fairtrial.trials.outputs import store_runs
from fairtrial.trials.rows import blind
from fairtrial.trials.runs import list_runs

GIVEN = {"features": "a"}
GRADES = {"ordinal": True, "cut": [2], "columns": {"label": "grade"}}
OWN = """
from fairtrial.training.method import Method

class Mine(Method):
    def losses(self, batch):
        return {"mine": self.task.target.loss(self(batch.images), batch.labels)}
"""
SCRIPT = """
import csv, sys

arguments = dict(zip(sys.argv[1::2], sys.argv[2::2]))
cases = list(csv.DictReader(open(arguments["--cases"])))
labels = [column for column in cases[0] if column.startswith("label_")]
with open(arguments["--scores"], "w") as file:
    table = csv.writer(file)
    table.writerow(["case", *(column.replace("label_", "score_") for column in labels)])
    table.writerows([case["case"], *((int(case[column]) + 1) / 2 for column in labels)] for case in cases)
"""


def masked_patients():
    table, vectors = patients()
    return table.assign(Mass=table.Mass.mask(table.index % 7 == 0, -1)), vectors


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    return cohort_of(tmp_path_factory.mktemp("findings"), *masked_patients(), findings=FINDINGS)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    return cohort_of(tmp_path_factory.mktemp("grades"), *patients(), **GRADES)


@pytest.mark.parametrize("method", ["plain", "balance_cells"])
def test_a_probe_is_scikit_learns_regression_on_each_findings_known_labels(several, tmp_path, method):
    arm = {"method": method, "attribute": "sex", "penalty": 0.01}
    rows = run_trial(STUDY, several, tmp_path, GIVEN, {"a": arm})["predictions"]
    cases, train = several.cases, (several.cases.split == "train").to_numpy()
    features = (several.features["a"] - several.features["a"][train].mean(0)) / several.features["a"][train].std(0)
    for name, labels in several.marks().items():
        known = train & (labels >= 0)
        cells = labels[known].groupby([labels[known], cases.sex[known]]).transform("size")
        weights = known.sum() / 4 / cells if method == "balance_cells" else None
        model = LogisticRegression(C=1 / (0.01 * train.sum()), tol=1e-8).fit(features[known], labels[known], weights)
        own = rows[rows.finding == name]
        places = pd.Index(cases.case).get_indexer(own.case)
        assert sorted(places) == np.flatnonzero(~train & (labels >= 0)).tolist()
        assert own.label.astype(int).tolist() == labels[places].tolist()
        assert own.score.to_numpy() == pytest.approx(model.predict_proba(features[places])[:, 1], abs=2e-3)


def test_an_unknown_label_has_no_gradient():
    logits = torch.ones(2, 2, requires_grad=True)
    Findings(["a", "b"]).loss(logits, torch.tensor([[1, -1], [-1, 0]])).sum().backward()
    assert logits.grad.sign().tolist() == [[-1, 0], [0, 1]]


@pytest.mark.parametrize("task", ["several", "graded"])
def test_each_finding_and_cut_has_its_own_threshold_from_validation_cases(request, tmp_path, capsys, task):
    cohort = request.getfixturevalue(task)
    run_trial(STUDY, cohort, tmp_path, GIVEN, {"tuned": {}}, folds=2)
    arms = {"tuned": {}, "sensitive": {"threshold": {"sensitivity": 1}}}
    tables = run_trial(STUDY, cohort, tmp_path, GIVEN, arms, folds=2)
    assert "4 stored, 0 to train" in capsys.readouterr().out
    runs = tables["predictions"].query("finding != ''").groupby(["arm", "fold", "finding"])
    assert len(runs) == 4 * len(cohort.cuts or FINDINGS)
    for (arm, fold, name), rows in runs:
        threshold = logged(tables, "mechanism", arm, "threshold").set_index(["fold", "part"]).value[fold, name]
        val = rows[rows.split == "val"]
        assert (rows.prediction == "1").tolist() == (rows.score >= threshold).tolist()
        if arm == "tuned":
            assert threshold == tuned_threshold(val.score.to_numpy(), val.label.astype(int).to_numpy())
        else:
            assert (val.prediction[val.label == "1"] == "1").all() and (val.prediction == "0").any()


def test_a_cut_sums_the_scores_of_the_same_model_and_a_new_one_trains_nothing(graded, tmp_path, capsys):
    plain = run_trial(STUDY, replace(graded, card=graded.card | {"cuts": []}), tmp_path, GIVEN, {"a": {}})
    rows = run_trial(STUDY, graded, tmp_path, GIVEN, {"a": {}})["predictions"]
    assert "1 stored, 0 to train" in capsys.readouterr().out
    whole, cut = (rows[rows.finding == name].reset_index(drop=True) for name in ("", ">=2"))
    pd.testing.assert_frame_equal(whole.drop(columns=["finding", "score"]), plain["predictions"])
    assert cut.score.to_numpy() == pytest.approx(whole.score_2 + whole.score_3)
    assert (cut.label == "1").tolist() == (whole.label >= "2").tolist()
    record = json.loads((tmp_path / "runs/runs.json").read_bytes())
    assert (record["task"], record["classes"], record["cuts"]) == ("grades", list("0123"), ["2"])


def test_test_labels_reach_neither_training_nor_a_key(several):
    tested = (several.cases.split == "test").to_numpy()
    assert (blind(several).labels[tested] == -1).all() and (
        blind(several).labels[~tested] == several.labels[~tested]
    ).all()

    def key_after_flipping(rows):
        labels = findings.as_labels(
            np.where(rows[:, None], 1 - abs(several.labels), several.labels), several.cases.index
        )
        cohort = replace(several, cases=several.cases.assign(label=labels))
        return list_runs(trial_of(STUDY, cohort, Train(seeds=[0], arms={"a": GIVEN})))[0].key

    assert key_after_flipping(tested) == key_after_flipping(tested & False) != key_after_flipping(~tested)


def test_the_loop_an_own_method_dfr_and_a_sweep_learn_every_finding(several, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("methods").mkdir()
    arms = {
        "loop": {"solver": "loop", "train": {"select": "es_auc"}},
        "mine": {"method": "methods.mine:Mine", "train": {"select": "es_auc"}},
        "classes": {"method": "balance_classes", "train": {"balance": "group", "group_dro": 0.01}},
        "dfr": {"method": "dfr"},
        "swept": {"sweep": {"by": "balanced_accuracy", "values": {"penalty": [0.01, 1]}}},
        "function": {"own": {"function": "methods.mine:train"}},
    }
    Path("methods/mine.py").write_text(OWN + "\ndef train(task, fit):\n    fit(task)\n")
    shared = GIVEN | {"attribute": "sex", "train": {"epochs": 20, "lr": 0.03}}
    rows = run_trial(STUDY, several, tmp_path, shared, arms)["predictions"]
    for _, own in rows.groupby(["arm", "finding"]):
        assert roc_auc_score(own.label == "1", own.score) > 0.8
    assert rows.score[rows.arm == "mine"].tolist() == rows.score[rows.arm == "loop"].tolist()


def test_a_script_is_handed_each_findings_label_but_none_of_a_test_case(several, tmp_path, monkeypatch):
    """The script gives its labels back as scores: 0 for -1, 0.5 for 0, and 1 for 1."""
    monkeypatch.chdir(tmp_path)
    Path("methods").mkdir()
    Path("methods/echo.py").write_text(SCRIPT)
    arm = {"script": {"command": f"{sys.executable} methods/echo.py"}}
    rows = run_trial(STUDY, several, tmp_path, GIVEN, {"a": arm})["predictions"]
    val = rows[rows.split == "val"]
    assert set(val.finding) == set(FINDINGS) and val.score.tolist() == val.label.map({"0": 0.5, "1": 1}).tolist()
    assert set(rows.score[rows.split == "test"]) == {0}


@pytest.mark.parametrize("mode", ["blocks", "lora", "full"])
def test_fine_tuning_learns_findings_that_do_not_exclude_each_other(cohort, mode):
    """The two findings are always the same, which no softmax could say."""
    twice = findings.as_labels(np.column_stack([cohort.labels] * 2), cohort.cases.index)
    cohort = replace(cohort, cases=cohort.cases.assign(label=twice), card=cohort.card | {"task": "findings"})
    network = {"model": "test_vit" if mode == "lora" else "test_resnet", "pretrained": False}
    settings = {"backbone": network, "image_size": 32, "mode": mode, "train": {"epochs": 2, "lr": 0.01}}
    scores = STUDY.run(make_job(Classifier, cohort, settings)).scores
    assert scores[:, 0] == pytest.approx(scores[:, 1], abs=1e-4) and np.ptp(scores[:, 0]) > 1e-3


@pytest.mark.parametrize("task", ["several", "graded"])
def test_a_teammates_store_is_refilled_with_every_score(request, tmp_path, monkeypatch, capsys, task):
    cohort, train = request.getfixturevalue(task), {"folds": 2, "save_weights": ["a"]}
    first = run_trial(STUDY, cohort, tmp_path, GIVEN, {"a": {}}, **train)
    monkeypatch.setenv("FAIRTRIAL_STORE", str(tmp_path / "theirs"))
    store_runs(tmp_path / "runs", tmp_path / "models")
    second = run_trial(STUDY, cohort, tmp_path / "again", GIVEN, {"a": {}}, **train)
    assert "3 stored, 0 to train" in capsys.readouterr().out
    pd.testing.assert_frame_equal(first["predictions"], second["predictions"])


@pytest.mark.parametrize("task", ["columns", "lists", "grades"])
def test_an_external_cohort_and_predict_apply_the_models_own_thresholds(tmp_path, monkeypatch, task):
    monkeypatch.chdir(tmp_path)
    settings = {"columns": {"findings": FINDINGS}, "lists": {"findings": True}, "grades": GRADES}[task]
    (ours, vectors), (theirs, others) = patients(), patients(seed=1)
    if task == "lists":
        ours, theirs = (table.drop(columns=FINDINGS).assign(label=as_lists(table)) for table in (ours, theirs))
    cohort = cohort_of(tmp_path / "ours", ours, vectors, **settings)
    picked = {} if task == "grades" else {"positive": ["Mass", "Edema"]}  # fewer, and in another order
    test = ExternalCohort.of(
        "b", cohort_of(tmp_path / "theirs", theirs, others, **settings, **picked), cohort, own_ids=False
    )
    train = Train(seeds=[0], arms={"a": GIVEN}, save_weights=["a"])
    execute(trial_of(STUDY, cohort, train, external=[test]), Path("runs"), Path("models"))
    outside = pd.read_parquet("runs/external.parquet").query("finding != ''").set_index(["case", "finding"])
    thresholds = pd.read_parquet("runs/mechanism.parquet").query("name == 'threshold'").set_index("part").value
    names = outside.index.get_level_values("finding")
    assert set(names) == ({">=2"} if task == "grades" else {"Edema", "Mass"})
    assert (outside.prediction == "1").tolist() == (outside.score >= thresholds[names].to_numpy()).tolist()
    assert task == "grades" or "no labels of Pleural Effusion" in test.summary()["remarks"][-1]

    said = fairtrial(
        "predict", "models/a.seed0.safetensors", "theirs/raw/manifest.csv", "--features", "theirs/raw/a.parquet"
    )
    written = pd.read_csv("predictions.csv", dtype=str).rename(columns={"grade": "label"})
    written = written.set_index(["case", "finding"]).loc[outside.index]
    assert written[["label", "prediction"]].to_numpy().tolist() == outside[["label", "prediction"]].to_numpy().tolist()
    assert written.score.astype(float).to_numpy() == pytest.approx(outside.score.to_numpy())

    fairtrial(*shlex.split(said.partition("fairtrial ")[2]), "--resamples", 100)
    estimates = (
        pd.read_csv("audit/estimates.csv").query("metric == 'sensitivity' and attribute.isna()").set_index("finding")
    )
    for name, rows in outside[outside.label == "1"].groupby("finding"):
        assert estimates.value[name] == pytest.approx((rows.prediction == "1").mean(), abs=1e-4)


def test_an_external_cohort_needs_findings_of_the_same_names(several, graded):
    with pytest.raises(UserError, match="must both have `findings`"):
        ExternalCohort.of("b", graded, several, own_ids=True)
    with pytest.raises(UserError, match="its findings are x, y, z"):
        ExternalCohort.of("b", replace(several, card=several.card | {"classes": list("xyz")}), several, own_ids=True)


@pytest.mark.parametrize(
    ("study", "arm", "task", "message"),
    [
        *(
            (study, {}, {"findings": True}, "this study needs one class")
            for study in ("fairmoe", "skewprune", "fedmme")
        ),
        *((study, {}, GRADES, "fits no threshold to a `cut`") for study in ("fairmoe", "skewprune", "fedmme")),
        *(
            ("classifier", {"method": method}, {"findings": True}, f"the method {method} needs one class")
            for method in ("group_dro", "adversarial", "moments")
        ),
        ("classifier", {"train": {"balance": "class"}}, {"findings": True}, "Use `method: balance_classes`"),
    ],
)
def test_what_cannot_do_the_task_is_refused_from_the_params_alone(study, arm, task, message):
    shared = (ARMS[study] if study != "classifier" else {"backbone": {"model": "a"}}) | {"attribute": "tone"}
    values = {
        "folders": {"a": "a"},
        "cohorts": {"a": {"reader": "manifest", "dataset": "a", "attributes": ["tone", "sex"], **task}},
        study: {
            "a": {
                "cohort": "a",
                "train": {"seeds": [0], "settings": shared, "arms": {"a": arm}},
            }
        },
    }
    [problem] = read_project(values).problems
    assert message in problem
