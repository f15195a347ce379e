"""The pages and exports of findings, grades, subjects and values."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate
from scipy.special import expit, softmax
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from fairtrial.cohorts.findings import as_labels
from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.statistics.inference import holm
from fairtrial.reporting import (
    claims,
    confusion,
    curves,
    data_card,
    finding_map,
    findings,
    groups,
    mistakes,
    words,
)
from fairtrial.reporting.answer import answer
from fairtrial.reporting.audit import AuditedTable, write_audit
from fairtrial.reporting.paper import export
from fairtrial.reporting.paper.figures import group_plot

CASES = 1200
SEX = np.where(np.arange(CASES) % 2, "male", "female")
PEOPLE = pd.DataFrame({"case": [f"c{one}" for one in range(CASES)], "subject": np.arange(CASES), "sex": SEX})


def text(markup):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]+>", " ", markup, flags=re.DOTALL)).split())


def audited(table, **options):
    return AuditedTable(audit(table, resamples=200, **options))


@pytest.fixture(scope="module")
def chest_table():
    """Women's Edema is missed. Mass and Nodule are hardly ever called, and Hernia is too rare."""
    rng, tables = np.random.default_rng(0), []
    for name, share, shift in (("Edema", 0.3, -1), ("Mass", 0.2, -6), ("Nodule", 0.25, -6), ("Hernia", 0.003, -1)):
        label = rng.random(CASES) < share
        lead = np.where((SEX == "female") & (name == "Edema"), 0.5, 2)
        score = expit(label * lead + shift + rng.normal(size=CASES))
        tables.append(PEOPLE.assign(finding=name, label=label * 1, score=score))
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def chest(chest_table):
    return audited(chest_table, findings=True)


def test_findings_open_with_their_mean_and_say_each_warning_once(chest):
    said, mean = text(answer(chest).markup), estimate(chest.evaluation, "auc", finding="")
    assert f"The AUC, averaged over the findings, is {words.interval(mean.value, mean.low, mean.high)}" in said
    assert re.search(r"left out: Hernia", said) and "3 findings" in said
    assert (
        "A model hardly varies its answer: in the model, for Mass, Nodule." in said and said.count("hardly varies") == 1
    )


def test_a_claim_about_every_finding_says_a_shared_warning_once(chest_table):
    page = audited(chest_table, findings=True, metrics=["specificity"], target=0.5, claimed_findings=["all"])
    box = text(claims.limits_box(page.claims, []).markup)
    assert box.count("gives almost every case one class") == 1 and "(for Mass and Nodule)" in box
    assert "Single models" not in box and "about this fitted model, and not about" in text(answer(page).markup)


def test_a_groups_mean_says_which_findings_it_lacks(chest_table):
    rare = (chest_table.finding == "Mass") & (chest_table.sex == "female") & (chest_table.subject > 20)
    page = audited(chest_table.assign(label=chest_table.label.mask(rare, 0)), findings=True)
    said = text(groups.section(page).markup)
    assert "left out of the mean, as too rare here: Mass" in said
    assert "[1]" in said.partition("sex: female")[2].partition("sex: male")[0]
    assert "groups' own means" not in said
    plate = group_plot(page)
    labels = [label.get_text() for label in plate.figure.axes[0].get_yticklabels()]
    assert ["*" in label for label in labels[:3]] == [False, True, False] and "fewer findings" in plate.caption


def test_a_claim_about_a_mean_says_which_findings_it_lacks(chest_table):
    rare = (chest_table.finding == "Mass") & (chest_table.sex == "female") & (chest_table.subject > 20)
    options = {"findings": True, "metrics": ["positive_auc:sex:female - male"], "expect": "equivalent", "margin": 0.1}
    [claim] = audited(chest_table.assign(label=chest_table.label.mask(rare, 0)), **options).claims
    assert "Left out of the mean, as too rare here: Mass. A table's mean" in claims.sentence(*claim)


def test_the_picture_marks_the_under_diagnosed_group_after_holms_correction(chest):
    [picture] = finding_map.maps(chest)
    rows = [
        estimate(chest.evaluation, "positive_auc", "sex", "female - male", finding=name) for name in picture.findings
    ]
    cells = [picture.cells[name, ("sex", "female", "male")] for name in picture.findings]
    assert [cell.p_holm for cell in cells] == pytest.approx(holm(np.array([row.p for row in rows])))
    [marked] = [cell for cell in cells if cell.beyond_chance]
    assert marked.text == f"{rows[0].value:+.3f} {finding_map.MARK}" and rows[0].value < 0
    assert marked.colour == finding_map.BEHIND
    assert "Most under-diagnosed: Edema for sex female, where female minus male is -0." in text(answer(chest).markup)


def test_findings_are_exported_and_a_second_export_replaces_them(chest, tmp_path):
    export.write_paper(chest, curves.curves_section(chest).figures, tmp_path)
    edema = estimate(chest.evaluation, "auc", finding="Edema")
    line = next(line for line in (tmp_path / "findings.md").read_text().splitlines() if line.startswith("| Edema"))
    assert words.interval(edema.value, edema.low, edema.high) in line and line.endswith("| 0.5 |")
    assert "| Edema | the model | sex: female |" in (tmp_path / "groups.md").read_text()
    assert finding_map.MARK in (tmp_path / "findings.svg").read_text() and export.may_replace(tmp_path)


def graded():
    rng = np.random.default_rng(1)
    grade = rng.integers(4, size=CASES)
    seen = grade + rng.normal(0, 0.7, CASES)
    scores = softmax(-((seen[:, None] - np.arange(4)) ** 2), axis=1)
    return PEOPLE.assign(label=grade, **{f"score_{one}": scores[:, one] for one in range(4)}), seen


def test_grades_get_kappa_cuts_classes_and_a_confusion_matrix():
    table, _ = graded()
    page, called = audited(table, ordinal=True, cuts=["2"]), table.filter(like="score").to_numpy().argmax(1)
    said, counts = text(answer(page).markup), confusion_matrix(table.label, called)
    assert f"The weighted kappa is {cohen_kappa_score(table.label, called, weights='quadratic'):.3f}" in said
    assert np.array_equal(confusion.matrix(page.test_cases(""), "the model"), counts)
    assert f"3 {' '.join(map(str, counts[3]))}" in said
    cuts, classes = (findings.results(page, parts, page.arms) for parts in page.view.parts)
    assert [(one.finding, one.positives) for one in cuts] == [("grade 2 or more", (table.label >= 2).sum())]
    assert findings.threshold(page, cuts[0]) == "0.5"
    assert [one.positives for one in classes] == counts.sum(1).tolist()
    assert [one.estimates["sensitivity"].value for one in classes] == pytest.approx(counts.diagonal() / counts.sum(1))


def test_one_score_for_all_grades_gets_no_curve_that_takes_it_for_a_risk():
    table, seen = graded()
    page = audited(table[[*PEOPLE, "label"]].assign(score=seen.clip(0, 3)), ordinal=True, cuts=["2"])
    captions = [one.caption for one in curves.curves_section(page).figures]
    assert captions == ["ROC of the model, for grade 2 or more", "ROC of the model by sex, for grade 2 or more"]
    assert "Threshold" not in answer(page).markup


def test_subjects_that_are_scored_in_place_of_images_are_not_counted_as_images():
    table, seen = graded()
    eyes = PEOPLE.assign(subject=np.arange(CASES) // 2, sex=np.repeat(SEX[: CASES // 2], 2))
    page = audited(eyes.assign(label=(table.label > 1) * 1, score=expit(seen - 1.5)), per_subject="max")
    said = text(answer(page).markup)
    assert "600 patients, each taken as one case with the highest score of its images" in said
    assert list(page.counts(600, 600)) == ["patients"] and "one image each" not in said + str(page.methods)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_values_are_ranked_and_never_spoken_of_as_calls(lower_is_better, tmp_path):
    rng, tables = np.random.default_rng(2), []
    for arm, lead in {"a": 0, "b": 0.03, "c": 0.06, "d": 0.09, "best": 0.2, "twin": 0.199}.items():
        liver = 0.5 + lead - 0.1 * (SEX == "female") + rng.normal(0, 0.05, CASES)
        tables.append(PEOPLE.assign(arm=arm, liver=liver, spleen=0.5 + lead + rng.normal(0, 0.05, CASES)).head(200))
    table = pd.concat(tables).query("not (arm == 'a' and case == 'c7')")
    if lower_is_better:
        table = table.assign(liver=1 - table.liver, spleen=1 - table.spleen)
    found = audit(table, values=["liver", "spleen"], lower_is_better=lower_is_better, subset=True, resamples=200)
    write_audit(AuditedTable(found, "Audit"), tmp_path)
    page = (tmp_path / "report.html").read_text()
    first = text(page.split("<details")[0])
    assert re.search(r"(best|twin) ranks first by the mean, but (best|twin) cannot be told from the best", first)
    assert "Furthest behind: liver for sex female" in first
    assert first.index("a for 1") < first.index("Ranking")
    exported = " ".join(file.read_text() for file in tmp_path.glob("paper/*.[mt][dx]*") if file.stem != "checklist")
    assert not re.findall(r"ROC|AUC|[Tt]hreshold|[Ss]ensitivity|was called|image", text(page) + exported)
    assert ("mean \u2193" if lower_is_better else "mean \u2191") in page


@pytest.fixture
def with_findings(cohort):
    """Each phantom has A where it has the lesion. B is known in two of three."""
    cases = cohort.cases
    labels = np.c_[cases["label"], np.arange(len(cases)) % 3 - 1]
    card = cohort.card | {"task": "findings", "classes": ["A", "B"]}
    return replace(cohort, cases=cases.assign(label=as_labels(labels, cases.index)), card=card)


def test_the_data_card_counts_each_finding_and_names_those_that_a_column_gives_away(with_findings):
    table, labels = data_card.counts(with_findings).set_index("value"), with_findings.labels
    sizes = table.filter(like=" cases").sum(axis=1)
    assert sizes[["A", "B", "B unknown"]].tolist() == [
        labels[:, 0].sum(),
        *((labels[:, 1] == k).sum() for k in (1, -1)),
    ]
    cases = with_findings.cases.assign(scanner=labels[:, 1].clip(0).astype(str))
    telling = replace(with_findings, cases=cases, card=with_findings.card | {"attributes": ["scanner"]})
    assert "Possible shortcut: scanner alone predicts B, with an AUC of 1.00." in data_card.concerns(telling)


def test_errors_are_shown_for_each_finding(with_findings, tmp_path):
    cases, labels, tables = with_findings.cases, with_findings.labels, []
    for column, name in enumerate(with_findings.classes):
        score = np.where(np.arange(len(cases)) == column + 1, 0.9 - 0.8 * labels[:, column], labels[:, column])
        own = cases[["case"]].assign(finding=name, label=labels[:, column].astype(str), score=score)
        tables.append(own.assign(prediction=(score > 0.5).astype(int).astype(str))[labels[:, column] >= 0])
    rows = pd.concat(tables).assign(split="test", condition="", arm="plain")
    binaries = dict(zip(with_findings.classes, with_findings.labels.T, strict=True))
    mistakes.write_errors(
        with_findings, binaries, mistakes.chosen_rows(rows, None, None), 8, "", page := tmp_path / "page.html"
    )
    assert set(re.findall(r'alt="([^"]+)', page.read_text())) == set(cases.case.iloc[[1, 2]])
    assert f"{cases.case.iloc[2]}: called not B; its label scored 0.10" in page.read_text()
    mistakes.write_errors(with_findings, binaries, mistakes.chosen_rows(rows, None, None, "B"), 8, "", page)
    assert set(re.findall(r'alt="([^"]+)', page.read_text())) == {cases.case.iloc[2]}
    with pytest.raises(UserError, match="no finding or cut 'C'"):
        mistakes.chosen_rows(rows, None, None, "C")
