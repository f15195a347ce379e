"""What a page says of a claim, of adjusted contrasts and of clinical use."""

import re
from html import unescape
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, trial
from scipy.special import expit

from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.results import rows_of
from fairtrial.evaluation.rows import judged_claims
from fairtrial.reporting import adjusted, answer, claims, curves, logs, usefulness, verdicts, words
from fairtrial.reporting.audit import AuditedTable
from fairtrial.reporting.paper import results_text, tables
from fairtrial.reporting.paper.figures import forest

TABLE = trial({"new": (1.8, 2), "old": (0.3, 2)}, cases=800, seeds=2)


def text(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html.markup)).split())


def audited(table=TABLE, **options):
    return AuditedTable(audit(table, resamples=200, **options))


def listed(evaluation):
    return text(claims.claim_list(judged_claims(rows_of(evaluation.claims), rows_of(evaluation.comparisons))))


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({"compare": ["new:old"], "metrics": ["auc"]}, 1),
        ({"compare": ["old:new"], "metrics": ["brier"]}, -1),
        ({"compare": ["new:old"], "metrics": ["tpr_gap:sex"]}, 1),
        ({"compare": ["new:old"], "metrics": ["tpr:sex:male - female"]}, 1),
        ({"expect": "equivalent", "metrics": ["tpr:sex:male - female"]}, 1),
        ({"expect": "equivalent", "metrics": ["tpr:sex:female - male"]}, -1),
        ({"expect": "equivalent", "metrics": ["tpr_gap:sex"]}, 1),
        ({"target": 0.5, "metrics": ["auc"]}, 1),
    ],
)
def test_a_comparison_has_one_number_in_its_sentence_table_picture_and_exports(options, sign):
    page = audited(TABLE if "compare" in options else TABLE.query("arm == 'old'"), margin=0.05, **options)
    [axes] = forest(page).figure.axes
    [[drawn, _]] = axes.collections[-1].get_offsets()
    assert np.sign(drawn) == sign
    number = f"{drawn:+.3f}".removeprefix("+")
    unflipped = rf"(?<![-\d]){re.escape(number)}"
    assert re.match(rf"\+?{number} ", axes.texts[1].get_text())
    assert re.search(unflipped + r"( for old)? \(95% interval", results_text.sections(page)["Claims"][0])
    sentence = claims.claim_list(page.claims)
    assert re.search(unflipped + r"( for old)? \(95% interval", text(sentence))
    assert re.search(rf"(gain|value) \+?{number} ", text(verdicts.claims_section(page)))
    assert re.match(rf"(gain|value) \+?{number} ", tables.of_claims(page).rows.result.item())
    assert np.sign(float(re.search(r'cx="([\d.]+)%', sentence.markup)[1]) - 50) == sign


def test_a_real_gain_under_the_margin_is_not_called_no_gain():
    found = judged(trial({"new": 1.6, "old": 1.5}), {"claims": {"c": claim({"metric": "auc", "margin": 0.05})}})
    said = listed(found)
    assert "It helps, by 0.05 or more" in said and "A gain of 0.05 or more is ruled out" in said
    assert "real" in found.claims.reason.item() and words.capitalised(found.claims.reason.item()) in said
    assert said.count("This is about the method, on this training set.") == 1


def test_a_statement_that_names_its_margin_is_not_given_it_twice():
    stated = claim({"metric": "auc", "margin": 0.05}) | {"statement": "It helps, perhaps by 0.05 or more in AUC"}
    said = listed(judged(trial({"new": 1.5, "old": 1.5}, seeds=2), {"claims": {"c": stated}}))
    assert "Ruled out" in said and said.count("by 0.05 or more") == 1


@pytest.mark.parametrize("expect", ["better", "no_worse"])
def test_a_margin_that_is_a_share_is_given_with_its_number(expect):
    page = audited(compare=["new:old"], metrics=["tpr_gap:sex"], expect=expect, margin="25%")
    [row] = page.claimed
    margin = f"{0.25 * row.control_value:.3g} (25% of the control's gap)"
    assert (
        text(claims.claim_list(page.claims)).count(margin) == 1 and tables.of_claims(page).rows.margin.item() == margin
    )
    assert "was 25% of the control's gap for the gap in sensitivity" in text(page.methods_paragraph())


def test_after_earlier_looks_an_interval_states_its_own_confidence():
    found = judged(TABLE, {"claims": {"c": claim({"metric": "auc"})}}, looks={"c": 1})
    row = rows_of(found.comparisons)[0]
    assert row.level < 0.05 and row.gain_low < row.low
    stated = re.search(r"\(([\d.]+)% interval (\S+) to", listed(found))
    assert float(stated[1]) == pytest.approx(100 * (1 - row.level), abs=0.01) and stated[2] == f"{row.gain_low:+.3f}"


def test_each_claim_is_judged_alone_with_holms_p_beside_its_own():
    page = audited(trial({"new": 1.52, "old": 1.5}, cases=400, seeds=2), compare=["new:old"], metrics=["auc", "fpr"])
    row = min(page.claimed, key=lambda one: one.p)
    assert row.p_holm > row.p
    assert f"p {words.equals(row.p)}, Holm p {words.equals(row.p_holm)}" in text(verdicts.claims_section(page))
    assert "Each claim is judged alone" in text(answer.answer(page)) and "judged alone" in text(
        page.methods_paragraph()
    )


def test_identical_runs_are_counted_once():
    once = TABLE.query("seed == 0")
    assert "training runs" not in answer.scope(audited(pd.concat([once, once.assign(seed=1)])))
    assert "rests on 2 training runs" in answer.scope(audited())


def test_a_raw_contrast_stands_beside_the_adjusted_one():
    rng = np.random.default_rng(0)
    female, label = rng.random(3000) < 0.5, rng.random(3000) < 0.5
    hard = rng.random(3000) < np.where(female, 0.8, 0.2)
    score = expit(label * np.where(hard, 0.3, 2.5) - 0.8 + rng.normal(size=3000))
    table = pd.DataFrame({"label": label * 1, "score": score, "sex": np.where(female, "female", "male")})
    page = audited(table.assign(view=np.where(hard, "AP", "PA")), groups=["sex"], adjust=["view"])
    raw, even = (
        estimate(page.evaluation, "sensitivity", "sex", f"female - male{how}") for how in ("", ", adjusted for view")
    )
    assert raw.high < 0 and even.low < 0 < even.high
    both = " ".join(words.interval(one.value, one.low, one.high, "+") for one in (raw, even))
    assert f"Sensitivity: sex female minus male the model {both} view" in text(adjusted.section(page))
    assert tables.tables(page)["groups"].rows.group.tolist() == ["All", "sex: female", "sex: male"]
    assert "directly standardised over the strata of view" in text(page.methods_paragraph())


def test_clinical_use_is_given_by_group_at_the_stated_prevalence_and_risk():
    page = audited(TABLE.query("arm == 'old'"), prevalence=0.02, risk=0.3)
    said = text(usefulness.section(page))
    assert "at a prevalence of 2%" in said and "a score of 0.3 or more" in said
    for metric in ("positive_auc", "negative_auc", "calibration_slope", "calibration_intercept", "ppv", "npv"):
        row = estimate(page.evaluation, metric, "sex", "female")
        assert words.interval(row.value, row.low, row.high, digits=2) in said
    test = page.test_cases("")
    women = np.flatnonzero(test.attributes["sex"].codes == 0)
    risks, benefit = curves.decision_curve(test.runs["old"].values(), test.labels, women)
    assert benefit[risks == 0.3] == pytest.approx(estimate(page.evaluation, "net_benefit", "sex", "female").value)
    drawn = {one.caption: one.svg for one in curves.curves_section(page).figures}
    for caption in ("Decision curve of old", "Decision curve of old by sex"):
        assert "Treat all" in drawn[caption] and "Treat none" in drawn[caption]


def test_calling_every_case_is_treating_all():
    labels = np.array([1, 0, 0, 0, 1])
    _, benefit = curves.decision_curve([ModelOutput(labels, np.ones((1, 5)))], labels, np.arange(5))
    assert benefit == pytest.approx(curves.treat_all(0.4))


@pytest.mark.parametrize(("name", "capped"), [("attribute_auc", True), ("gradient_share", True), ("seconds", False)])
def test_a_logged_auc_or_share_has_no_interval_beyond_one(name, capped):
    rows = pd.DataFrame({"condition": "", "arm": "a", "part": "", "name": name, "value": [0.7, 0.95]})
    shown = logs.values(SimpleNamespace(table=lambda _: rows, arms=["a"]), "mechanism", name)
    assert text(shown).endswith("to 1" if capped else "to 2.413")
