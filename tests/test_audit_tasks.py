"""Findings, grades, values and subjects are read as they are meant, or the audit names the option that chooses."""

import numpy as np
import pandas as pd
import pytest
from helpers import fairtrial
from scipy.special import expit, logit, softmax
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from fairtrial.config.errors import UserError
from fairtrial.evaluation import audit as auditing
from fairtrial.evaluation.inputs.epoch_chosen_on_test import with_test_selected
from fairtrial.evaluation.inputs.external import external_conditions
from fairtrial.evaluation.inputs.predictions import load
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.thresholds import threshold_for_target, tuned_threshold
from fairtrial.tables.findings import from_columns, from_lists

RNG, N = np.random.default_rng(0), np.arange(240)
CASES = pd.DataFrame({"case": [f"c{n:03}" for n in N], "subject": N // 2, "sex": np.where(N // 2 % 2, "f", "m")})
NAMES = ["Edema", "Mass", "Pleural Thickening"]
HAS = pd.DataFrame(RNG.random((240, 3)) < 0.3, columns=NAMES).astype(int)
SCORES = expit(2 * HAS - 1 + RNG.normal(size=(240, 3)))
LISTS = ["|".join(row.index[row == 1]) or "No Finding" for _, row in HAS.iterrows()]
OUTPUT = CASES.join(SCORES.add_prefix("prob_"))
AUCS = {name: roc_auc_score(HAS[name], SCORES[name]) for name in NAMES}
LONG = pd.concat([CASES.assign(finding=name, label=HAS[name], score=SCORES[name]) for name in NAMES], ignore_index=True)
GRADE = RNG.integers(0, 4, 240)
PROBABILITIES = softmax(RNG.normal(size=(240, 4)) + 2 * np.eye(4)[GRADE], axis=1)
GRADED = CASES.assign(label=GRADE, **{f"prob_{grade}": PROBABILITIES[:, grade] for grade in range(4)})
REGRESSED = GRADE + RNG.normal(0, 0.45, 240)
DICE = CASES.assign(liver=RNG.beta(8, 2, 240), spleen=np.where(N % 3, RNG.beta(5, 2, 240), np.nan))


def audit(table, **options):
    return auditing.audit(table, resamples=100, **options)


def overall(found, metric, arm="model"):
    rows = found.estimates.query("metric == @metric and attribute == '' and arm == @arm")
    return dict(zip(rows.finding, rows.value, strict=True))


def splits(found):
    return {one.finding: one.test for one in found.predictions.conditions}


def only_run(split):
    [[run]] = [runs.values() for runs in split.runs.values()]
    return run


def test_a_cell_lists_findings_in_any_usual_way():
    cells = ["A|B", "['B']", "No Finding", "[]", "a, b", "A and B", "Nodule/Mass", "A?", "NA", ""]
    labels, _ = from_lists(pd.Series(cells, name="label"), "table")
    assert list(labels) == ["A", "B", "Nodule/Mass"]
    np.testing.assert_array_equal(labels.A, [1, 0, 0, 0, 1, 1, 0, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(labels.B, [1, 1, 0, 0, 1, 1, 0, 0, np.nan, np.nan])


def test_blanks_that_could_be_negatives_need_a_rule():
    cells = pd.Series(["A", "", "B"], name="label")
    with pytest.raises(UserError, match="--blank negative"):
        from_lists(cells, "table")
    assert from_lists(cells, "table", blank="negative")[0].A.tolist() == [1, 0, 0]
    with pytest.raises(UserError, match="--blank negative"):
        from_columns(pd.DataFrame({"a": ["1", ""], "b": ["", "1"]}), "table")
    assert from_columns(pd.DataFrame({"a": ["1", "-1"]}), "table")[0].a.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (OUTPUT.assign(label=LISTS), {}),
        (OUTPUT.join(HAS), {"findings": NAMES}),
        (CASES.join(logit(SCORES).add_prefix("logit_")).assign(label=LISTS), {"logits": True}),
        (CASES.join(100 * SCORES).assign(label=LISTS), {}),
        (LONG, {}),
        (LONG, {"findings": False}),
        (LONG.rename(columns={"finding": "disease"}), {"columns": {"finding": "disease"}}),
        (OUTPUT, {"labels": CASES.assign(label=LISTS)}),
        (CASES.join(SCORES), {"labels": CASES.join(HAS), "findings": NAMES}),
        (OUTPUT, {"labels": LONG.drop(columns="score")}),
        (LONG.drop(columns="label"), {"labels": LONG.drop(columns="score")}),
        (LONG.drop(columns="label"), {"labels": CASES.assign(label=LISTS)}),
        (
            OUTPUT,
            {"labels": CASES.assign(label=[one.split("|") for one in LISTS]).explode("label").reset_index(drop=True)},
        ),
    ],
)
def test_each_layout_of_findings_gives_their_aucs_and_the_mean(table, options):
    found = audit(table, **{"findings": True} | options)
    assert overall(found, "auc") == pytest.approx({"": np.mean(list(AUCS.values())), **AUCS})
    assert all(list(split.attributes) == ["sex"] for split in splits(found).values())


def test_unknown_and_uncertain_labels_are_masked_for_their_finding_alone():
    table = OUTPUT.join(HAS.astype(object))
    table.loc[:19, "Edema"], table.loc[20:39, "Edema"] = -1, ""
    found = audit(table, findings=NAMES)
    edema, mass = splits(found)["Edema"], splits(found)["Mass"]
    assert overall(found, "auc")["Edema"] == pytest.approx(roc_auc_score(HAS.Edema[40:], SCORES.Edema[40:]))
    assert (len(edema.labels), edema.population, len(mass.labels)) == (200, 120, 240)
    assert np.array_equal(edema.subjects, mass.subjects[40:])
    ruled = audit(table, findings=NAMES, uncertain="positive", blank="negative")
    assert splits(ruled)["Edema"].labels[:40].tolist() == [1] * 20 + [0] * 20


def test_a_rare_finding_is_listed_and_left_out_and_a_stray_label_is_only_counted():
    lists = [f"{one}|Hernia" if n < 3 else f"{one}|Mr Smith" if n == 9 else one for n, one in enumerate(LISTS)]
    found = audit(OUTPUT.assign(label=lists, prob_hernia=0.1), findings=True)
    assert list(splits(found)) == NAMES
    assert "Hernia (2 test subjects)" in found.notices[0]
    assert "1 rare labels" in str(found.notices) and "Smith" not in str(found.notices)


def test_positive_picks_findings_and_each_may_have_its_own_calls():
    table = OUTPUT.assign(label=LISTS, pred_mass=(SCORES.Mass > 0.7) * 1)
    [(name, split)] = splits(audit(table, findings=True, positive="mass")).items()
    assert name == "Mass" and np.array_equal(only_run(split).predictions, SCORES.Mass > 0.7)


def test_a_column_finding_with_one_value_for_each_case_is_still_an_attribute():
    found = audit(CASES.assign(label=HAS.Mass, score=SCORES.Mass, finding=np.where(N < 120, "x", "y")))
    assert list(splits(found)[""].attributes) == ["finding", "sex"]


def test_reversed_scores_are_found_in_any_finding():
    with pytest.raises(UserError, match="reversed: the AUC of model for Mass"):
        audit(OUTPUT.assign(label=LISTS, prob_Mass=1 - SCORES.Mass), findings=True)


def test_each_finding_gets_its_own_operating_point():
    table = OUTPUT.assign(label=LISTS, split=np.where(N < 100, "val", "test"))
    found = audit(table, findings=True, posthoc=["model"], operating_point={"sensitivity": 0.9})
    for name in NAMES:
        scores, labels = SCORES[name].to_numpy(), HAS[name].to_numpy()
        called = scores[100:] >= threshold_for_target(scores[:100], labels[:100], "sensitivity", 0.9)
        assert overall(found, "sensitivity", "model+sensitivity")[name] == pytest.approx(
            called[labels[100:] == 1].mean()
        )


def test_a_claim_is_about_the_mean_or_a_finding_or_all():
    table = pd.concat(
        [
            LONG.assign(arm="new"),
            LONG.assign(arm="old", score=expit(LONG.label - 0.5 + np.random.default_rng(1).normal(size=720))),
        ]
    )
    for claimed, findings in (([], {""}), (["mass"], {"Mass"}), (["all"], set(NAMES))):
        found = audit(table, compare=["new:old"], claimed_findings=claimed)
        assert set(found.comparisons.query("claim != ''").finding) == findings
        assert found.claims.outcome.tolist() == ["holds"]


def test_grades_have_kappa_and_cuts_from_the_same_scores():
    found = audit(GRADED, ordinal=True, cuts=[2], target=0.2)
    assert overall(found, "qwk")[""] == pytest.approx(
        cohen_kappa_score(GRADE, PROBABILITIES.argmax(1), weights="quadratic")
    )
    assert overall(found, "auc")[">=2"] == pytest.approx(roc_auc_score(GRADE >= 2, PROBABILITIES[:, 2:].sum(1)))
    assert set(found.comparisons.query("claim != ''").metric) == {"qwk"}


def test_grades_in_words_need_their_order():
    words = ["none", "mild", "moderate", "severe"]
    table = CASES.assign(label=np.array(words)[GRADE], **dict(zip(words, PROBABILITIES.T, strict=True)))
    with pytest.raises(UserError, match="--grades"):
        audit(table, ordinal=True)
    found, numbered = audit(table, ordinal=words, cuts=["Moderate"]), audit(GRADED, cuts=["2"])
    assert overall(found, "qwk")[""] == overall(numbered, "qwk")[""]
    assert overall(found, "auc")[">=moderate"] == overall(numbered, "auc")[">=2"]


def test_one_score_on_the_grades_scale_is_rounded():
    found = audit(CASES.assign(label=GRADE, score=REGRESSED), cuts=[2])
    rounded = REGRESSED.round().clip(0, 3)
    assert overall(found, "qwk")[""] == pytest.approx(cohen_kappa_score(GRADE, rounded, weights="quadratic"))
    assert overall(found, "auc")[">=2"] == pytest.approx(roc_auc_score(GRADE >= 2, REGRESSED))
    assert overall(found, "sensitivity")[">=2"] == pytest.approx((rounded >= 2)[GRADE >= 2].mean())
    assert not {"brier", "ece", "calibration_slope"} & set(found.estimates.metric)


@pytest.mark.parametrize("scores", [expit(REGRESSED - 1.5), 10 * REGRESSED, REGRESSED - 1.5])
def test_one_score_on_another_scale_is_cut_on_val_rows_or_refused(scores):
    table = CASES.assign(label=GRADE, score=scores)
    with pytest.raises(UserError, match="--prediction"):
        audit(table, ordinal=True)
    val = table.assign(case="v" + table.case, subject=table.subject + 500, split="val")
    shuffled = table.assign(split="test", label=RNG.permutation(GRADE))  # test labels set no cut point
    found = audit(pd.concat([val, shuffled]), ordinal=True, worse_than_chance=True)
    assert np.array_equal(only_run(splits(found)[""]).predictions, np.sort(GRADE)[scores.argsort().argsort()])


def test_a_blank_value_is_a_case_without_that_organ():
    means = DICE[["liver", "spleen"]].mean()
    for table in (DICE, DICE.astype(str), DICE.melt(list(CASES), var_name="finding").rename(columns={"value": "dice"})):
        found = audit(table, values=["dice"] if "dice" in table else ["liver", "spleen"])
        assert overall(found, "mean") == pytest.approx({"": means.mean(), **means})


@pytest.mark.parametrize("lost", ["", "nan", "inf", None])
def test_a_case_that_one_arm_lacks_never_drops_out_unremarked(lost):
    weak = DICE.astype({"liver": object})
    weak.loc[:4, "liver"] = lost
    table = pd.concat([DICE.assign(arm="a"), (weak if lost is not None else DICE[5:]).assign(arm="b")])
    with pytest.raises(UserError, match=r"b for 5\b.*--subset"):
        audit(table, values=["liver"])
    found = audit(table, values=["liver"], subset=True)
    assert "b for 5" in found.notices[0]
    assert overall(found, "mean", "a")["liver"] == pytest.approx(DICE.liver[5:].mean())


def test_files_of_one_name_are_arms_named_after_their_folders(tmp_path):
    for arm, loss in (("unet", 0), ("vit", 0.1)):
        (tmp_path / arm).mkdir()
        DICE[["case"]].assign(hd=1 - DICE.liver + loss * RNG.random(240)).to_csv(tmp_path / arm / "hd.csv", index=False)
    meta = CASES.rename(columns={"case": "image_id"}).assign(split=np.where(N < 200, "train", "test"))
    meta.to_csv(tmp_path / "meta.csv", sep=";", index=False)
    files = [tmp_path / "unet/hd.csv", tmp_path / "vit/hd.csv"]
    with pytest.raises(UserError, match="--split none"):
        audit(files, labels=tmp_path / "meta.csv", values=["hd"])
    printed = fairtrial(
        *("audit", *files, "--labels", tmp_path / "meta.csv", "--value", "hd", "--lower-is-better", "--split", "none"),
        *("--compare", "unet:vit", "--resamples", 100, "--out", tmp_path / "out"),
    )
    assert "holds: unet is better than vit in mean\n" in printed and "about these fitted models" in printed
    assert pd.read_csv(tmp_path / "out/estimates.csv").cases.max() == 240


def test_a_real_gain_under_the_margin_is_not_printed_as_a_false_claim(tmp_path):
    pd.concat([DICE.assign(arm="a", liver=DICE.liver + 0.02 * RNG.random(240)), DICE.assign(arm="b")]).to_csv(
        tmp_path / "t.csv"
    )
    options = ("--value", "liver", "--compare", "a:b", "--margin", 0.1, "--resamples", 100, "--out", tmp_path / "out")
    printed = fairtrial("audit", tmp_path / "t.csv", *options)
    assert "ruled_out: a is better than b in mean, by 0.1 or more" in printed
    assert "\n  p = " in printed and ", Holm p = " in printed


EYES = CASES.assign(label=HAS.Mass, score=SCORES.Mass, side=np.where(N % 2, "left", "right"))


@pytest.mark.parametrize("how", ["mean", "max"])
def test_subjects_are_scored_from_their_images(how):
    found = audit(EYES, per_subject=how, groups=["sex", "side"])
    subjects, split = EYES.groupby("subject").agg({"label": "max", "score": how}), splits(found)[""]
    assert overall(found, "auc")[""] == pytest.approx(roc_auc_score(subjects.label, subjects.score))
    assert overall(found, "accuracy")[""] == pytest.approx(np.mean(subjects.label == (subjects.score >= 0.5)))
    assert set(split.attributes["sex"].codes) == {0, 1} and set(split.attributes["side"].codes) == {2}


@pytest.mark.parametrize("rule", ["tuned", "sensitivity:0.9"])
def test_a_trials_threshold_is_set_again_on_validation_subjects(rule):
    table = EYES.assign(split=np.where(N < 120, "val", "test"), prediction=(EYES.score > 0.6) * 1, threshold_rule=rule)
    subjects = EYES.groupby("subject").agg({"label": "max", "score": "mean"})
    val, settings = (subjects.score.to_numpy()[:60], subjects.label.to_numpy()[:60]), JudgeSettings(per_subject="mean")
    threshold = tuned_threshold(*val) if rule == "tuned" else threshold_for_target(*val, "sensitivity", 0.9)
    found = load(table, settings)
    assert "set again on validation subjects" in str(found.scope)
    tested = (
        table[120:].drop(columns="threshold_rule").astype({"subject": str}).assign(external_cohort="other", arm="model")
    )
    [(outside, _)] = external_conditions(table.assign(arm="model"), tested, settings)
    for condition in (found.conditions[0], outside):
        run = only_run(condition.test)
        assert np.array_equal(run.predictions, run.scores[0] >= threshold)
        assert np.sort(run.scores[0]) == pytest.approx(np.sort(subjects.score[60:]))


def test_a_subject_has_its_highest_grade():
    found = audit(GRADED, cuts=[2], per_subject="max")
    truth, called = GRADE.reshape(-1, 2).max(1), PROBABILITIES.argmax(1).reshape(-1, 2).max(1)
    assert overall(found, "qwk")[""] == pytest.approx(cohen_kappa_score(truth, called, weights="quadratic"))
    referable = PROBABILITIES[:, 2:].sum(1).reshape(-1, 2).max(1)
    assert overall(found, "auc")[">=2"] == pytest.approx(roc_auc_score(truth >= 2, referable))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ({"Hospital ID": N // 60}, True),
        ({"institute": np.where(N < 120, "A", "B")}, True),
        ({"site": "A"}, False),
        ({"site": np.where(N < 120, "trunk", "lower_extremity")}, False),
        ({"hospital_days": N // 60}, False),
    ],
)
def test_sites_are_noticed_though_they_are_no_attribute(column, expected):
    assert splits(audit(EYES.assign(**column), groups=["sex"]))[""].has_sites is expected


def test_clusters_and_strata_need_not_be_attributes():
    table = EYES.assign(site=N // 20, age=N // 4 + 20)
    split = splits(audit(table, groups=["sex"], cluster="Site", adjust=["Age"], bins={"age": [50]}))[""]
    assert np.array_equal(split.clusters, N // 20) and list(split.attributes) == ["sex"]
    assert split.strata["age"].groups == ["<50", ">=50", "unknown"]
    assert np.array_equal(split.strata["age"].codes, table.age >= 50)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (EYES.assign(site=np.where(N, N // 20, np.nan)), {"cluster": "site"}, "each test case needs a cluster"),
        (EYES.assign(site=N % 5), {"cluster": "site"}, "120 subjects in several clusters"),
        (EYES.assign(site="A"), {"cluster": "site"}, "one cluster"),
        (EYES, {"cluster": "site"}, "no attribute column 'site'"),
        (EYES, {"adjust": ["age"]}, "no attribute column 'age'"),
        (EYES, {"findings": True}, "a --label for each finding"),
        (EYES, {"ordinal": True}, "three or more grades"),
        (EYES, {"lower_is_better": True}, "--value"),
        (EYES.assign(prediction=N % 2), {"per_subject": "mean"}, "no one threshold"),
        (GRADED, {"per_subject": "max"}, "classes without an order"),
        (LONG, {"target": 0.5, "claimed_findings": ["Odema"]}, "did you mean 'Edema'"),
        (
            GRADED,
            {"cuts": [2], "posthoc": ["model"], "operating_point": {"sensitivity": 0.9}, "target": 0.5},
            "only a cut has a threshold",
        ),
        (GRADED, {"cuts": [0]}, "name a higher one"),
        (GRADED, {"ordinal": True, "findings": True}, "different tasks"),
        (GRADED, {"ordinal": True, "posthoc": ["model"]}, "need two classes"),
        (OUTPUT.join(HAS).drop(columns="prob_Mass"), {"findings": NAMES}, "no column holds the scores of Mass"),
        (OUTPUT.assign(label=LISTS, prob_Mass=SCORES.Mass[1:]), {"findings": True}, "no prediction of Mass.*--subset"),
        (DICE.assign(liver="failed"), {"values": ["liver"]}, "not a number"),
        (DICE, {"values": ["liver", "lung"]}, "no column 'lung'"),
    ],
)
def test_what_is_unclear_is_refused(table, options, message):
    with pytest.raises(UserError, match=message):
        audit(table, **options)


def test_an_external_cohort_has_its_findings_and_is_one_site_unless_it_has_several():
    internal = LONG.astype({"subject": str}).assign(arm="a", split="test", site=LONG.subject // 10)
    settings = JudgeSettings(cluster="site")
    for sites, cluster in ((internal.site, "site"), ("A", None), (np.nan, None)):
        found = list(external_conditions(internal, internal.assign(external_cohort="other", site=sites), settings))
        assert [(one.finding, one.cohort, own.cluster) for one, own in found] == [
            (name, "other", cluster) for name in NAMES
        ]


def test_an_epoch_that_is_chosen_on_test_gives_the_cuts_too():
    columns = [f"score_{grade}" for grade in range(4)]
    cases = CASES.assign(arm="a", seed=0, split="test")
    whole = cases.assign(finding="", label=GRADE.astype(str), prediction="0", **dict.fromkeys(columns, 0.25))
    cut = cases.assign(finding=">=2", label=np.where(GRADE >= 2, "1", "0"), prediction="1", score=0.5)
    good = whole.assign(
        epoch=1, prediction=PROBABILITIES.argmax(1).astype(str), **dict(zip(columns, PROBABILITIES.T, strict=True))
    )
    epochs = pd.concat([good, whole.assign(epoch=2)])[["arm", "seed", "case", "epoch", "prediction", *columns]]
    table, _ = with_test_selected(pd.concat([whole, cut]), epochs)
    _, referable = load(table, JudgeSettings(), ordered=True).conditions
    assert referable.test.runs["a+test_selected"]["0"].scores[0] == pytest.approx(PROBABILITIES[:, 2:].sum(1))


def test_a_distance_is_better_when_lower_unless_that_is_denied():
    table = DICE.assign(HD95=10 * DICE.liver, dice=DICE.liver)
    assert audit(table, values=["HD95"]).settings.lower_is_better
    assert not audit(table, values=["HD95"], lower_is_better=False).settings.lower_is_better
    assert not audit(table, values=["dice"]).settings.lower_is_better
    with pytest.raises(UserError, match="Audit them apart"):
        audit(table, values=["dice", "HD95"])


def test_a_summary_row_is_no_case_and_two_scales_are_refused():
    summed = pd.concat([DICE, pd.DataFrame({"case": ["Mean"], "liver": [DICE.liver.mean()]})])
    assert len(splits(audit(summed, values=["liver"]))["liver"].labels) == 240
    with pytest.raises(UserError, match="one scale"):
        audit(pd.concat([DICE.assign(arm="a"), DICE.assign(arm="b", liver=90 * DICE.liver)]), values=["liver"])
