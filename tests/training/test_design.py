"""Folds and induced shortcuts."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_trial
from safetensors.numpy import load_file
from toys import ARMS, toy_study

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.epoch_chosen_on_test import with_test_selected
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.project.forecast import CohortSize
from fairtrial.reporting import data_card
from fairtrial.storage import store
from fairtrial.training.settings import Shortcut
from fairtrial.trials.folds import fold_rows
from fairtrial.trials.outputs import read_runs
from fairtrial.trials.rows import Rows
from fairtrial.trials.shortcut import with_shortcut

SHORTCUT = {"attribute": "tone", "group": "Darker", "strength": 0.9}
PROBE = ARMS["classifier"] | {"mode": "probe", "train": {}}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    generate(Phantoms(subjects=600, image_size=16), folder)
    return Cohort.read(folder)


def test_folds_test_each_subject_once_in_even_strata_and_differ_by_seed(large):
    cases, folds = large.cases, fold_rows(large, 5, 0.2, seed=0, stratify=["tone", "sex"])
    final = folds.pop(None)
    assert sorted(np.concatenate([rows.test for rows in folds.values()])) == list(range(len(cases)))
    assert sorted([*final.train, *final.val]) == list(range(len(cases))) and not len(final.test)
    for rows in folds.values():
        assert pd.Series(rows.splits(len(cases))).groupby(cases.subject).nunique().max() == 1
        assert len(rows.val) / (len(rows.val) + len(rows.train)) == pytest.approx(0.2, abs=0.005)
    cells = pd.DataFrame(
        [cases.iloc[rows.test].groupby(["label", "tone", "sex"]).subject.nunique() for rows in folds.values()]
    )
    assert (cells.max() - cells.min()).max() <= 1
    assert not np.array_equal(folds[0].test, fold_rows(large, 5, 0.2, seed=1, stratify=["tone", "sex"])[0].test)


@pytest.mark.parametrize("name", ARMS)
def test_every_study_is_cross_validated_and_saves_a_final_model(cohort, tmp_path, name):
    settings = ARMS[name] | {"train": ARMS[name]["train"] | {"epochs": 1}}
    tables = run_trial(toy_study(name, cohort), cohort, tmp_path, settings, {"a": {}}, folds=2, save_weights=["a"])
    predictions = tables["predictions"]
    assert sorted(predictions.query("split == 'test'").case) == sorted(cohort.cases.case)
    assert not predictions.duplicated(["fold", "case"]).any() and set(tables["history"].fold) == {0, 1}
    assert [file.name for file in (tmp_path / "models").iterdir()] == ["a.seed0.safetensors"]
    found = judge(with_test_selected(predictions, tables["epochs"])[0], JudgeSettings(resamples=100, posthoc=["a"]))
    assert found.estimates.cases[0] == len(cohort.cases) and "shared subjects" not in " ".join(found.estimates.warnings)
    *tested, final = read_runs(tmp_path / "runs", tmp_path / "models")
    assert [run.fold for run in tested] == [0, 1] and final.fold is None and final.result.weights
    for run in tested:
        assert run.result.scores[:, 1].tolist() == predictions[predictions.fold == run.fold].score.tolist()


def test_folds_share_features_and_a_final_probe_learns_from_every_case(cohort, tmp_path):
    def weights(labels):
        relabelled = Cohort(cohort.images, cohort.cases.assign(label=labels), cohort.card)
        run_trial(
            toy_study("classifier", cohort),
            relabelled,
            tmp_path,
            PROBE | {"penalty": 0.1},
            {"a": {}},
            folds=3,
            save_weights=["a"],
        )
        return load_file(tmp_path / "models/a.seed0.safetensors")

    saved = weights(cohort.cases.label)
    [features] = tmp_path.glob("features/*/values.npy")
    assert len(list(store.root().glob("features/[!.]*"))) == 1
    logits = (np.load(features) - saved["backbone.mean"]) / saved["backbone.sd"] @ saved["head.weight"].T + saved[
        "head.bias"
    ]
    # At the optimum over all cases, the gradient of the free bias is 0.
    assert np.mean(1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))) == pytest.approx(cohort.cases.label.mean(), abs=2e-4)


def test_a_shortcut_has_its_strength_in_training_and_validation_and_spares_the_test_cases(large):
    stated = Rows.stated(large)
    rows = with_shortcut(large, stated, Shortcut(**SHORTCUT))
    assert np.array_equal(rows.test, stated.test)
    for kept, before in ((rows.train, stated.train), (rows.val, stated.val)):
        cases = large.cases.iloc[kept]
        assert set(kept) < set(before) and set(cases.groupby("subject").size()) == {2}
        assert (cases.tone == "darker").groupby(cases.label).mean().tolist() == pytest.approx([0.1, 0.9], abs=0.025)
    assert data_card.shortcuts(large) == []
    [warning] = data_card.shortcuts(Cohort(large.images, large.cases.iloc[rows.train], large.card))
    assert "tone alone predicts the label, with an AUC of 0.90" in warning
    with pytest.raises(UserError, match="did you mean 'darker'"):
        with_shortcut(large, stated, Shortcut(**SHORTCUT | {"group": "dark"}))


def test_the_plan_counts_the_training_cases_that_a_shortcut_leaves(large):
    stated = Rows.stated(large)
    size, left = (
        CohortSize(len(large.cases), len(stated.train), large),
        with_shortcut(large, stated, Shortcut(**SHORTCUT)),
    )
    assert size.share_kept(None) == 1 > size.share_kept(Shortcut(**SHORTCUT)) == len(left.train) / len(stated.train)


@pytest.mark.parametrize("folds", [None, 3])
def test_under_an_induced_shortcut_balancing_is_found_to_help(large, tmp_path, folds):
    study, arms = toy_study("classifier", large), {"plain": {}, "balanced": {"method": "balance_cells"}}
    conditions = {"natural": {}, "induced": {"shortcut": SHORTCUT}}
    tables = run_trial(study, large, tmp_path, PROBE, arms, conditions=conditions, folds=folds, seeds=[0, 1])
    comparison = {"arm": "balanced", "control": "plain", "metric": "positive_auc_gap", "attribute": "tone"}
    found = judge(
        tables["predictions"],
        JudgeSettings(resamples=200, tolerance=0.05, claims={"c": {"statement": "", "comparisons": [comparison]}}),
    )
    rows = found.comparisons.query("claim == 'c'").set_index("condition")
    assert rows.outcome["induced"] == "holds" and rows.gain["induced"] > 4 * abs(rows.gain["natural"])
    read = tables["mechanism"].query("name == 'attribute_auc' and condition == 'natural'").groupby("part").value.mean()
    assert read["tone"] > 0.95 and read["sex"] < 0.7
    with pytest.raises(UserError, match="set `shortcut` in a condition"):
        run_trial(study, large, tmp_path, PROBE, {"a": {}, "b": {"shortcut": SHORTCUT}})
