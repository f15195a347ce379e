"""An audit reads ids, labels, scores and codes as they are meant, or stops and names the option that chooses."""

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from fairtrial.config.errors import UserError
from fairtrial.evaluation import audit as auditing
from fairtrial.evaluation.inputs import runs as run_table
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings

RNG, N = np.random.default_rng(0), np.arange(240)
GRADE = N % 4
LOGITS = RNG.normal(size=(240, 4)) + 1.5 * np.eye(4)[GRADE]
PROBABILITIES = softmax(LOGITS, axis=1)
LABEL, SCORE = (GRADE >= 2) * 1, PROBABILITIES[:, 2:].sum(axis=1)
TABLE = pd.DataFrame({"case": [f"c{n}" for n in N], "label": LABEL, "score": SCORE})
AUC, ACCURACY = roc_auc_score(LABEL, SCORE), np.mean((SCORE >= 0.5) == LABEL)
UNSCORED, GRADES = TABLE.drop(columns="score"), TABLE.assign(label=GRADE)


def audit(table, **options):
    return auditing.audit(table, resamples=100, **options)


def figures(found):
    return pytest.approx([estimate(found, metric).value for metric in ("auc", "accuracy")])


def by_class(values, pattern, names=range(4)):
    return {pattern.format(name): values[:, place] for place, name in enumerate(names)}


@pytest.mark.parametrize(
    ("columns", "unit", "subjects"),
    [
        ({}, "image", 240),
        ({"Patient ID": N // 4}, "patient", 60),
        ({"MRN": [f"{n // 4:0{n % 4 + 1}}" for n in N]}, "patient", 60),
        ({"patient": [f"{'Pp'[n % 2]}{n // 4}" for n in N]}, "patient", 60),
        ({"lesion_id": N // 2, "patient_id": N // 4}, "patient", 60),
        ({"subject": N // 2, "patient_id": N // 4}, "patient", 60),
        ({"subject": N // 8, "patient_id": N // 4}, "patient", 30),
        ({"study_id": N // 3, "lesion_id": N // 2}, "lesion", 120),
        ({"study_id": N // 3}, "study", 80),
        ({"lesion_id": N // 2, "case": [f"train/patient{n // 4:05}/view{n}.jpg" for n in N]}, "patient", 60),
        ({"path": [f"sub-{n // 4}/{n}.png" for n in N]}, "patient", 60),
        ({"lesion_id": N // 2, "patient_id": np.where(N < 120, (N // 4).astype(str), "")}, "patient", 90),
        ({"patient_id": "unknown"}, "image", 240),
        ({"case": [f"{n}.png" for n in N], "subject": [f"{n - (n == 1)}.png" for n in N]}, "image", 239),
    ],
)
def test_the_best_id_at_hand_is_used(columns, unit, subjects):
    table = TABLE.assign(**columns)
    apart = audit(table[["case", "score"]], labels=table.drop(columns="score"))
    for found in (audit(table), apart):
        assert (found.unit, estimate(found, "auc").subjects) == (unit, subjects)
        assert ("patients recur" in " ".join(found.notices)) == (unit != "patient")


def test_a_named_id_is_kept_and_a_found_one_is_said():
    table = TABLE.assign(lesion_id=N // 2, patient_id=N // 4)
    assert "column 'patient_id'" in audit(table).notices[0]
    named = audit(table, columns={"subject": "lesion_id"})
    assert (named.unit, estimate(named, "auc").subjects) == ("lesion", 120)
    assert audit(TABLE.rename(columns={"case": "mrn"}), columns={"case": "mrn"}).unit == "patient"
    assert audit(TABLE.assign(study=N % 12), groups=["study"], codes=["study"]).unit == "image"
    arms = [table.assign(arm="a"), TABLE.assign(arm="b")]
    assert estimate(audit(arms), "auc", arm="b").subjects == 60


def test_no_result_speaks_of_patients(tmp_path):
    arms = pd.concat([TABLE.assign(arm="a"), TABLE.assign(arm="b", score=expit(RNG.normal(LABEL, 0.6) - 0.5))])
    found = audit(arms.groupby("arm").head(12), compare=["a:b"])
    found.write(tmp_path)
    assert found.claims.settled_by.item() == "more subjects"
    assert not [file for file in tmp_path.iterdir() if "patient" in file.read_text()]
    (claims := tmp_path / "claims.csv").write_text(claims.read_text().replace("more subjects", "more patients"))
    assert auditing.Evaluation.read(tmp_path).claims.settled_by.item() == "more subjects"


def test_cases_without_a_prediction_are_refused_or_counted():
    easy = np.abs(SCORE - LABEL) < 0.6
    count, scores = (~easy).sum(), TABLE[["case", "score"]]
    blanks = TABLE.assign(score=np.where(easy, SCORE.astype(str), ["", "NA"] * 120))
    for table, options in ((scores[easy], {"labels": UNSCORED}), (blanks, {}), (blanks.drop(columns="case"), {})):
        with pytest.raises(UserError, match="pass --subset"):
            audit(table, **options)
        found = audit(table, subset=True, **options)
        assert found.notices[0].startswith(f"{count} of 240 labelled cases have no prediction")
        assert estimate(found, "auc").value == pytest.approx(roc_auc_score(LABEL[easy], SCORE[easy]))
    both = audit(blanks.assign(whole=SCORE), scores=["score", "whole"], subset=True)
    assert set(both.estimates.cases) == {easy.sum()}
    in_training = UNSCORED.assign(split=np.where(easy, "test", "train"))
    assert estimate(audit(scores[easy], labels=in_training), "auc").cases == easy.sum()


def test_labels_may_share_a_header_an_index_or_another_spelling_of_ids(tmp_path):
    pd.DataFrame({"id": N, "target": SCORE}).sample(frac=1, ignore_index=True).to_csv(tmp_path / "s.csv")
    pd.DataFrame({"id": [f"{n:04}" for n in N], "target": LABEL}).to_csv(tmp_path / "t.csv")
    named = {"case": "id", "label": "target"}
    with pytest.raises(UserError, match="pass --score target or --prediction target"):
        audit(tmp_path / "s.csv", labels=tmp_path / "t.csv", columns=named)
    found = audit(tmp_path / "s.csv", labels=tmp_path / "t.csv", columns=named | {"score": "target"})
    assert figures(found) == [AUC, ACCURACY]


LISTS = np.array(["No finding", "Mass", "Edema", "Mass{}Edema"], object)[GRADE]
SIDES = np.where(SCORE >= 0.5, "2 or 3", "not 2 or 3")
OF_A_MODEL = GRADES.drop(columns="score").assign(
    prediction=SIDES, **{"score_not 2 or 3": 1 - SCORE, "score_2 or 3": SCORE}
)
PAIR = np.c_[1 - SCORE, SCORE]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        *((TABLE.assign(label=[one.format(mark) for one in LISTS]), {"positive": "edema"}) for mark in (", ", "; ")),
        (TABLE.assign(label=[str(one.split("{}")) for one in LISTS]), {"positive": "Edema"}),
        (
            UNSCORED.assign(
                label=[one.format("|") for one in LISTS], logit_edema=np.log(SCORE / (1 - SCORE)), logit_mass=N
            ),
            {"positive": "Edema", "logits": True},
        ),
        (GRADES, {"positive": [2, 3]}),
        (GRADES, {"positive": "2,3"}),
        (TABLE.assign(label=[f"{one:.18e}" for one in LABEL]), {}),
        (TABLE.assign(label=np.where(LABEL, "'+ve", "'-ve")), {"positive": "+ve"}),
        (GRADES.assign(prediction=np.where(SCORE >= 0.5, [2, 3] * 120, N % 2)), {"positive": ["2", "3"]}),
        (GRADES.assign(prediction=(SCORE >= 0.5) * 1), {"positive": ["2", "3"]}),
        (GRADES.assign(prediction=SCORE >= 0.5), {"positive": ["2", "3"]}),
        (UNSCORED.assign(label=GRADE, **by_class(PROBABILITIES, "prob_{}")), {"positive": ["2", "3"]}),
        (UNSCORED.assign(label=GRADE, **by_class(LOGITS, "logit_{}")), {"positive": ["2", "3"], "logits": True}),
        (OF_A_MODEL, {"positive": ["3", "2"]}),
        (OF_A_MODEL, {"positive": "2 or 3"}),
        (OF_A_MODEL.assign(label=GRADE.clip(0, 2)), {"positive": ["2", "3"]}),
        (OF_A_MODEL.assign(label=np.array(["0", "0|1", "1|2", "2|3"])[GRADE]), {"positive": ["2", "3"]}),
        (OF_A_MODEL.assign(label=np.where(LABEL, "2 or 3", "not 2 or 3")), {"positive": ["2", "3"]}),
        (
            UNSCORED.assign(
                label=np.array(["normal", "viral", "Lung abscess", "Lung abscess"])[GRADE],
                prediction=np.where(SCORE >= 0.5, "Lung abscess", "not Lung abscess"),
                **by_class(PAIR, "score_{}", ["not Lung abscess", "Lung abscess"]),
            ),
            {"positive": "Lung abscess"},
        ),
        (UNSCORED.assign(label=LABEL + 1, **by_class(PAIR, "prob_{}", [0, 1])), {"positive": "2"}),
        (UNSCORED.assign(**by_class(PAIR, "prob_{}", [1, 2])), {}),
        (UNSCORED.assign(label=LABEL == 1, **by_class(PAIR, "p{}", [0, 1])), {}),
        (UNSCORED.assign(**by_class(PAIR * 100, "prob_{}", [0, 1]), p_value=0.01, prob_max=PAIR.max(1) * 100), {}),
        (
            UNSCORED.assign(label=np.where(LABEL, "a", "b"), **by_class(PAIR, "prob_{}", [0, 1])),
            {"positive": "a", "class_scores": {"b": "prob_0", "a": "prob_1"}},
        ),
    ],
)
def test_two_sides(table, options):
    assert figures(audit(table, **options)) == [AUC, ACCURACY]


@pytest.mark.parametrize("word", ["unknown", "NA", "Not reported", ""])
@pytest.mark.parametrize(("labels", "positive"), [(GRADE, ["2", "3"]), (LABEL, "1"), (LISTS, "Edema")])
def test_an_unknown_label_is_no_negative(word, labels, positive):
    table = TABLE.assign(label=[word if n < 40 else str(one).format(",") for n, one in enumerate(labels)])
    with pytest.raises(UserError, match="--blank"):
        audit(table, positive=positive)
    found = audit(table, positive=positive, blank="skip")
    assert estimate(found, "auc").value == pytest.approx(roc_auc_score(LABEL[40:], SCORE[40:]))


@pytest.mark.parametrize(
    "pattern", ["score_{}", "prob_{}", "class_prob_{}", "y_pred_proba_{}", "class_{}_prob", "p{}", "{}"]
)
@pytest.mark.parametrize("kept", [N, N[GRADE < 3], N[GRADE > 0]])
def test_class_scores_under_other_names_and_of_a_class_without_cases(pattern, kept):
    table = UNSCORED.assign(label=GRADE, **by_class(PROBABILITIES, pattern)).iloc[kept]
    areas = [roc_auc_score(GRADE[kept] == one, PROBABILITIES[kept, one]) for one in set(GRADE[kept])]
    found = audit(table)
    assert figures(found) == [np.mean(areas), np.mean(LOGITS[kept].argmax(1) == GRADE[kept])]
    assert set(found.estimates.attribute) == {""}


def test_a_class_may_be_called_unknown():
    names = np.array(["a", "b", "unknown", "unknown"])[GRADE]
    assert estimate(audit(UNSCORED.assign(label=names, prediction=names), blank="class"), "accuracy").value == 1
    assert (
        estimate(
            audit(UNSCORED.assign(label=names, **by_class(np.eye(4)[GRADE.clip(0, 2)], "p_{}", names[:3]))), "auc"
        ).value
        == 1
    )


def test_large_logits_keep_their_ranks():
    margins = LOGITS[:, 2:].sum(axis=1)
    assert estimate(audit(TABLE.assign(score=50 + margins), logits=True), "auc").value == pytest.approx(
        roc_auc_score(LABEL, margins)
    )
    # At this scale, a class's odds are its lead over the best of the others.
    leads = [LOGITS[:, one] - np.delete(LOGITS, one, axis=1).max(axis=1) for one in range(4)]
    found = audit(UNSCORED.assign(label=GRADE + 1, **by_class(LOGITS * 1e5, "logit_{}")), logits=True)
    areas = [roc_auc_score(one == GRADE, leads[one]) for one in range(4)]
    assert figures(found) == [np.mean(areas), np.mean(LOGITS.argmax(1) == GRADE)]


def test_each_arm_has_its_own_scale():
    found = audit(TABLE.assign(percent=SCORE * 100), scores=["score", "percent"])
    assert found.estimates.query("metric == 'brier'").value.tolist() == pytest.approx(
        [np.mean((SCORE - LABEL) ** 2)] * 2
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(score=SCORE * 10), {}, "--logits for logits, or --percent"),
        (TABLE.assign(score=SCORE * 200), {"percent": True}, "outside 0-100"),
        (TABLE.assign(score=1 - SCORE), {}, "look reversed.*--positive.*--class-score.*--worse-than-chance"),
        (TABLE.assign(score=1 - LABEL), {}, "look reversed"),
        (UNSCORED.assign(prediction=(SCORE < 0.5) * 1), {}, "look reversed"),
        (UNSCORED.assign(label=LABEL + 1, prob_1=SCORE), {"positive": "2"}, "look reversed"),
        (
            UNSCORED.assign(label=np.where(LABEL, "a", "b"), prob_0=1 - SCORE, prob_1=SCORE),
            {"positive": "a"},
            "--class-score",
        ),
        (UNSCORED.assign(label=GRADE + 1, **by_class(PROBABILITIES, "prob_{}"))[GRADE < 3], {}, "--class-score"),
        (UNSCORED.assign(label=GRADE + 1, prediction=LOGITS.argmax(1)), {}, "counts the classes from 0"),
        (GRADES, {}, "pass --positive for each"),
        (GRADES.assign(label=["ungradable", *GRADE[1:]]), {"positive": ["2", "3"]}, "would count as negative"),
        (TABLE.assign(label=["maybe", "no", "yes"] * 80), {"positive": "yes"}, "would count as negative"),
        (GRADES, {"positive": ["2", "7"]}, "no class '7'"),
        (GRADES.assign(label=GRADE - 1), {"positive": ["1", "2"]}, "--uncertain"),
        (GRADES.assign(label=GRADE - 1), {"positive": "2", "uncertain": "positive"}, "on the other side"),
        (GRADES.assign(prediction=(SCORE > 0.8) * 1), {"positive": ["2", "3"]}, "Write them as yes and no"),
        (GRADES.assign(prediction=["mild", "severe"] * 120), {"positive": ["2", "3"]}, "classes that no label has"),
        (GRADES.assign(prediction=["unknown", "2"] * 120), {"positive": ["2", "3"]}, "--subset"),
        (OF_A_MODEL, {"positive": "3"}, "no column holds the scores of 3"),
        (OF_A_MODEL.assign(label=["mild", "severe"] * 120), {"positive": ["2", "3"]}, "has no case of 2 or 3"),
        (
            UNSCORED.assign(label=[one.format("|") for one in LISTS], score_edema=SCORE / 2, score_mass=SCORE / 2),
            {"positive": ["Edema", "Mass"]},
            "cannot be added up",
        ),
        (TABLE.assign(patient_id=N // 20), {"groups": ["patient_id"]}, "holds ids"),
        (TABLE.assign(unit=N % 12), {"groups": ["unit"]}, "--codes unit .* --bins unit:"),
    ],
)
def test_what_is_unclear_is_refused(table, options, message):
    with pytest.raises(UserError, match=message):
        audit(table, **options)


def test_scores_under_chance_get_a_verdict_only_if_they_are_meant():
    unlucky = expit(np.random.default_rng(1).normal(-0.3 * LABEL))
    table = TABLE.assign(unlucky=unlucky, bad=1 - SCORE)
    options = {"scores": ["score", "unlucky"], "compare": ["score:unlucky"]}
    doubted = audit(table, **options)
    assert estimate(doubted, "auc", arm="unlucky").high < 0.5
    assert doubted.claims.outcome.item() == "open" and "--worse-than-chance" in doubted.comparisons.note[0]
    [claim] = audit(table, worse_than_chance=True, **options).claims.itertuples()
    assert claim.verdict == "better" and "void" in claim.reason  # anything beats a control that learnt nothing
    meant = audit(table, scores=["score", "bad"], worse_than_chance=True)
    assert estimate(meant, "auc", arm="bad").value == pytest.approx(1 - AUC)
    of_a_trial = judge(TABLE.assign(score=1 - SCORE), JudgeSettings(resamples=100), pipeline=True)
    assert "look reversed" in estimate(of_a_trial, "auc").warnings


def test_arms_that_guess_are_not_refused():
    guesses = {f"arm{number}": np.random.default_rng(number).random(240) for number in range(60)}
    found = audit(UNSCORED.assign(**guesses), scores=list(guesses))
    assert found.estimates.query("metric == 'auc'").value.mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("column", "options"),
    [
        *((name, {}) for name in ("site", "hospital", "Scanner", "centre_id")),
        ("hospital", {"groups": ["hospital"]}),
        ("unit", {"groups": ["unit"], "codes": ["unit"]}),
    ],
)
def test_codes_are_not_cut(column, options):
    site = N // 20 + 1
    found = audit(TABLE.assign(score=np.where(site == 3, 0, LABEL), **{column: site}), **options)
    assert estimate(found, "tpr_gap", column.lower()).value == 1


def test_the_limit_on_runs_is_the_one_that_its_message_states(monkeypatch):
    assert run_table.MAX_RUNS == 10_000
    monkeypatch.setattr(run_table, "MAX_RUNS", 3)
    runs = [TABLE.assign(arm=arm, seed=seed) for arm in "ab" for seed in (0, 1)]
    assert len(set(audit(pd.concat(runs[:3])).estimates.arm)) == 2
    with pytest.raises(UserError, match="more than 3 runs"):
        audit(pd.concat(runs))


def test_a_rare_label_is_never_shown_and_is_refused_if_it_names_the_finding():
    def table(stray):
        labels = ["flu", "cold", "well"] * 20 + [stray]
        scores = np.random.default_rng(0).random(61) / 2 + np.equal(labels, "flu") / 3
        one = pd.DataFrame({"case": range(61), "label": labels, "score": scores})
        return pd.concat(one.assign(seed=seed) for seed in range(6))

    said = " ".join(audit(table("ask Dr Smith"), positive="flu").notices)
    assert "made of 'cold', 'well' and 1 rare labels" in said and "Smith" not in said
    with pytest.raises(UserError, match=r"the label 'flu\?' names the finding"):
        audit(table("flu?"), positive="flu")
