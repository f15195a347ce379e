"""`fairtrial audit` and its function, on tables as users bring them."""

import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate, row, trial

from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.results import Evaluation
from fairtrial.reporting import frames
from fairtrial.reporting.audit import audit_page
from fairtrial.reporting.curves import calibration_curve, roc_curve

TABLE = trial({"new": 2.2, "old": 1}, cases=200, seeds=2)
OPTIONS = {"compare": ["new:old"], "resamples": 100}


def command(*arguments: object) -> subprocess.CompletedProcess:
    script = "import sys; from fairtrial.cli.main import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"
    return subprocess.run([sys.executable, "-c", script, "audit", *map(str, arguments)], capture_output=True, text=True)


def changed(column: str, value: object, at: int = 3) -> pd.DataFrame:
    table = TABLE.astype({column: object})
    table.loc[at, column] = value
    return table


def test_the_command_writes_tables_and_a_report_without_torch(tmp_path):
    table = TABLE.assign(label=TABLE.label.map({0: "benign", 1: "malignant"}), age=TABLE.case.astype(int) % 90)
    table.rename(columns={"label": "Diagnosis", "subject": "Patient ID"}).to_csv(tmp_path / "p.csv", index=False)
    options = "--label diagnosis --subject patient_id --positive Malignant --compare new:old --metric auc --metric eod"
    done = command(
        tmp_path / "p.csv", *options.split(), "--group", "sex x age", "--bins", "age:45", "--out", tmp_path / "o"
    )
    assert done.returncode == 0, done.stderr
    assert "holds: new is better than old in AUC" in done.stdout
    evaluation = Evaluation.read(tmp_path / "o")
    assert evaluation.comparisons.query("claim != ''").attribute.tolist() == ["", "sex x age"]
    assert estimate(evaluation, "auc", "sex x age", "male x >=45", arm="new").cases == len(
        table.query("arm == 'new' and seed == 0 and sex == 'male' and age >= 45")
    )
    assert "The claim holds" in (tmp_path / "o" / "report.html").read_text(encoding="utf-8")


def test_a_mistake_exits_2_with_the_file_column_and_row(tmp_path):
    changed("score", 1.7).to_csv(tmp_path / "p.csv", index=False)
    done = command(tmp_path / "p.csv", "--out", tmp_path / "o")
    assert done.returncode == 2
    assert re.fullmatch(r"error: \S+p.csv: column 'score' has scores outside 0-1.*: row 5 \('1.7'\)\n", done.stderr)
    assert not (tmp_path / "o").exists()


def test_an_untidy_file_gives_the_result_of_a_clean_frame(tmp_path):
    untidy = TABLE.assign(label=TABLE.label.map({0: "No", 1: "YES"}), seed=TABLE.seed * 1.0)
    untidy.loc[::3, "sex"] = untidy.sex.str.title() + " "
    text = untidy.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "p.csv").write_text(f"Résultats\n\n{text}", encoding="cp1252")
    found, expected = audit(tmp_path / "p.csv", **OPTIONS), audit(TABLE, **OPTIONS)
    pd.testing.assert_frame_equal(found.estimates, expected.estimates)
    pd.testing.assert_frame_equal(found.comparisons, expected.comparisons)


def test_ids_stay_text(tmp_path):
    (tmp_path / "p.csv").write_text("case,label,score\n007,1,0.9\n7,0,0.2\n7.0,0,0.3\n")
    assert estimate(audit(tmp_path / "p.csv"), "auc").subjects == 3


def test_blank_is_unknown_and_none_is_a_group():
    table = TABLE.query("arm == 'new' and seed == 0").assign(drug=["None", "NA", "", "Unknown", None] * 40)
    evaluation = audit(table)
    counts = evaluation.estimates.query("metric == 'auc' and attribute == 'drug'").set_index("group").cases
    assert counts.to_dict() == {"NA": 40, "None": 40, "unknown": 120, "NA - None": 80}
    gap = estimate(evaluation, "dpd", "drug")
    assert gap.value == pytest.approx(abs(estimate(evaluation, "positive_rate", "drug", "NA - None").value))
    assert "120 cases of unknown drug are left out" in gap.note
    assert "'NA', 'None' counts as a group" in evaluation.notices[0]


def test_spare_columns_are_binned_or_skipped_with_a_notice():
    number = TABLE.case.astype(int)
    table = TABLE.assign(age=number, file="img" + TABLE.case, gpu=TABLE.seed).rename(columns={"subject": "patient_id"})
    evaluation = audit(table.assign(remarks=""), metrics=["dpd"], **OPTIONS)
    assert "columns not used as attributes: file, remarks, gpu" in evaluation.claims.warnings.item()
    assert set(evaluation.estimates.attribute) == {"", "sex", "age"}
    assert estimate(evaluation, "auc", "age", "<99.5", arm="new").cases == 100
    for expected in ("near its median, 99.5", "column 'file'", "column 'gpu'", "known by the column 'patient_id'"):
        assert expected in " ".join(evaluation.notices)


def test_class_scores_are_matched_by_name_and_a_given_prediction_is_kept():
    table = pd.DataFrame({"label": ["NV", "Basal cell", "MEL"], "prediction": "NV"})
    scores = pd.DataFrame(0.1 + 0.7 * np.eye(3), columns=["NV", "Basal cell", "MEL"])
    for named in (scores, scores.add_prefix("score_")):
        evaluation = audit(table.join(named))
        assert [estimate(evaluation, metric).value for metric in ("auc", "accuracy")] == pytest.approx([1, 1 / 3])


def test_the_positive_class_picks_its_score_column():
    table = pd.DataFrame({"label": list("aab"), "score_a": [0.9, 0.4, 0.2], "score_b": [0.1, 0.6, 0.8]})
    assert [estimate(audit(table, positive=name), "tpr").value for name in "ab"] == [0.5, 1]


def test_a_contrast_can_be_claimed():
    evaluation = audit(TABLE, metrics=["tpr:sex:male - female"], **OPTIONS)
    assert row(evaluation.comparisons, claim="new:old tpr:sex:male - female").group == "male - female"


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.concat([TABLE, TABLE.loc[[3]].set_axis([900])]), {}, r"'case' has duplicate rows.*rows 3 .'00003'., 900"),
        (changed("score", None), {}, "'score' has missing scores: row 3"),
        (changed("score", "high"), {}, "'score' holds text that is not a number: row 3"),
        (changed("label", ""), {}, r"'label' is blank \(--blank .*: row 3"),
        (changed("label", "maybe"), {}, "'label' makes 3 classes.*row 3 .'maybe'"),
        (changed("label", 1 - TABLE.label[3]), {}, "'label' differs between runs on the same case: rows 3 .*203"),
        (changed("sex", "other"), {}, "'sex' differs between runs"),
        (changed("subject", "x"), {}, "'subject' differs between runs"),
        (TABLE.drop(index=403), {}, "has cases that arm 'old', seed 0 lacks: row 3"),
        (TABLE.assign(split="holdout"), {}, "must be test, val or train"),
        (TABLE.assign(split="val"), {}, "no test rows"),
        (TABLE.assign(label=TABLE.label + 1), {}, "Name it with --positive"),
        (TABLE.drop(columns="score"), {}, "needs a column 'score'"),
        (TABLE.head(0), {}, "has 0 rows"),
        (TABLE, {"groups": ["sez"]}, "did you mean 'sex'"),
        (TABLE, {"compare": ["new:olde"]}, "did you mean 'old'"),
        (TABLE, {"metrics": ["AUC"]}, "unknown metric 'AUC'"),
        (TABLE, {"contrasts": {"sex": ["femal", "male"]}}, "did you mean 'female'"),
        (TABLE, {"columns": {"subject": "patient"}}, "no column 'patient' for the subject"),
        (
            TABLE.assign(site=[f"s{n}" for n in range(800)]),
            {"groups": ["site"]},
            "800 different values; the limit is 200",
        ),
        (TABLE.assign(label=range(800)), {}, "800 different values; the limit is 100"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(UserError, match=message):
        audit(table, **options)


def test_users_text_stays_text_in_a_page_that_is_self_contained_and_repeatable():
    names = {"sex": {"male": "<script>x</script>", "female": r"_$\bad{$ 女"}, "arm": {"new": '"><b id=arm>'}}
    evaluation = audit(TABLE.replace(names), compare=['"><b id=arm>:old'], resamples=100)
    page = audit_page(evaluation, "<i>title</i>")
    assert page == audit_page(evaluation, "<i>title</i>")
    assert not re.search("<script|<b id|<i>|https?:", page)
    assert "&lt;script&gt;x" in page
    drawings = [ElementTree.fromstring(base64.b64decode(one)) for one in re.findall(r'base64,([^"]+)', page)]
    assert any(r"_$\bad{$ 女" in "".join(drawing.itertext()) for drawing in drawings)


def test_curves_match_known_answers():
    labels = np.repeat([0, 1, 0, 1], [30, 10, 10, 30])
    runs, cases = [ModelOutput(labels, np.repeat([[0.25, 0.85]], 40, axis=1))], np.arange(80)
    fpr, tpr = roc_curve(runs, labels, cases)
    assert np.trapezoid(tpr, fpr) == pytest.approx(0.75)
    np.testing.assert_allclose(calibration_curve(runs, labels, cases), [[0.25, 0.85], [0.25, 0.75]])


def test_a_frame_becomes_an_escaped_table():
    frame = pd.DataFrame({"arm": ["<b>", "x"], "auc": [0.5, np.nan], "cases": [12000, 3]}).set_index("arm")
    assert re.findall(r"<td[^>]*>(.*?)</td>", frames.table(frame).markup) == [
        "&lt;b&gt;",
        "0.500",
        "12,000",
        "x",
        "\u2013",
        "3",
    ]
