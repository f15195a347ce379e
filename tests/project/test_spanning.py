"""Claims that span trials: what `check` refuses, how rows are pooled, and what the summary shows."""

import json
import re
import runpy
from dataclasses import replace
from math import isnan, nan
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ROOT
from ruamel.yaml import YAML

from fairtrial.config import layout
from fairtrial.evaluation.protocol import ResolvedSpanningClaim, SpanningClaim
from fairtrial.evaluation.results import Evaluation, as_table
from fairtrial.evaluation.verdicts.spanning import PooledPart, pool
from fairtrial.pipeline.protocol import declaring
from fairtrial.pipeline.resolution import as_yaml, resolve
from fairtrial.pipeline.validation import read_project
from fairtrial.reporting.caveats import write_caveats
from fairtrial.reporting.spanning import Spanned

PARAMS = """\
folders: {eyes: eyes}
phantoms: {spots: {}}
cohorts:
  left: {reader: manifest, dataset: eyes}
  right: {reader: manifest, dataset: eyes, seed: 1}
classifier:
  a:
    cohort: left
    train:
      seeds: [0]
      settings: {backbone: {model: test_resnet, pretrained: false}}
      arms: {plain: {}, balanced: {method: balance_classes}}
    judge: {claims: {helps: {statement: A, comparisons: [{arm: balanced, control: plain, metric: auc, margin: 0.02}]}}}
  b: {extends: a, cohort: right}
  c:
    extends: a
    cohort: spots
    judge: {claims: {helps: {statement: C, comparisons: [{control: plain, arm: balanced, margin: 0.02, metric: auc}]}}}
claims:
  lesser: {statement: It helps on eyes, parts: [classifier.a.helps, classifier.b.helps]}
  main: {statement: It helps, primary: true, parts: [classifier.a.helps, classifier.b.helps, classifier.c.helps]}
"""
ENDS = "margin: 0.02, metric: auc}"  # of the comparison in trial c


def project_of(old="", new=""):
    assert old in PARAMS
    return read_project(YAML(typ="safe").load(PARAMS.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("c.helps", "c.help", "unknown claim 'classifier.c.help' (did you mean 'classifier.c.helps'?)"),
        ("c.helps", "a.helps", "list each part once"),
        (ENDS, ENDS + ", {arm: plain, metric: auc, target: 0.6}", "has 2 comparisons"),
        (ENDS, "expect: no_worse, " + ENDS, "all parts need the same"),
        (ENDS, "metric: auc}", "give one to every part, or to none"),
        (ENDS, "margin: 0.02, metric: eod}", "give it one `attribute`"),
        (ENDS, "attribute: tone, " + ENDS, "give it a `group`"),
        ("primary: true", "published: 23%", "each part must compare two gaps"),
        (ENDS, "finding: all, " + ENDS, "on every finding"),
        ("cohort: spots", "cohort: spots\n    train: {conditions: {x: {}, y: {}}}", "give it a `condition`"),
    ],
)
def test_a_part_that_cannot_be_pooled_is_refused(old, new, problem):
    assert project_of().problems == []
    (found,) = project_of(old, new).problems
    assert found.startswith("claims.main.parts: ") and problem in found


def test_a_spanning_claim_reaches_only_the_summary():
    before, after = resolve(project_of()), resolve(project_of("It helps,", "It does,"))
    assert [path.name for path in before if before[path] != after[path]] == ["summary.yaml"]


def test_an_external_cohort_joins_the_data_sets_that_its_part_was_trained_and_tested_on():
    text = PARAMS.replace(ENDS, "cohort: left, " + ENDS).replace("cohort: spots", "cohort: spots\n    external: [left]")
    project = read_project(YAML(typ="safe").load(text + "external: {left: {}}\n"))
    claim = resolve(project)[Path("data/settings/summary.yaml")]["claims"]["main"]
    assert set(claim["data_sets"].values()) == {"eyes + spots"}


def row(gain, error=0.01, bias=0.0, **changes):
    cells = {"expect": "better", "margin": 0.02, "level": 0.05, "about": "", "bars": "", "reason": "", "gain": gain}
    cells |= {"gain_least": gain - bias, "gain_low": gain - bias - 2 * error, "shown_over": gain - bias - 1.6 * error}
    cells |= {"gain_most": gain, "gain_high": gain + 2 * error, "shown_under": gain + 1.6 * error}
    return SimpleNamespace(**cells | changes)


def pooled(*rows, data_sets="abcd"):
    return pool([PooledPart(f"part {name}", name, one) for name, one in zip(data_sets, rows, strict=False)])


def test_chance_adds_in_squares_and_bias_does_not():
    found = pooled(row(0.1, 0.03, bias=0.02, margin=0.01), row(0.2, 0.04, bias=0.04, margin=0.05))
    assert (found.gain, found.margin) == pytest.approx((0.15, 0.03))
    assert (found.gain_low, found.gain_high) == pytest.approx((0.15 - 0.03 - 0.05, 0.15 + 0.05))
    assert (found.shown_over, found.shown_under) == pytest.approx((0.15 - 0.03 - 0.04, 0.15 + 0.04))


def test_trials_on_one_data_set_count_once():
    together = pooled(row(0.0, 0.01), row(0.02, 0.03), row(0.05), data_sets="aab")
    assert vars(together) == pytest.approx(vars(pooled(row(0.01, 0.02), row(0.05))))


@pytest.mark.parametrize(
    ("gain", "error", "changes", "outcome"),
    [
        (0.018, 0.01, {}, "holds"),  # though no part does
        (0.009, 0.01, {}, "ruled_out"),
        (0.01, 0.002, {}, "ruled_out"),  # though it is real
        (0.01, 0.02, {}, "open"),
        (0.0, 0.001, {"margin": nan}, "open"),
        (-0.02, 0.01, {"margin": nan}, "ruled_out"),
        (-0.01, 0.01, {"expect": "no_worse"}, "holds"),
        (-0.02, 0.01, {"expect": "no_worse"}, "open"),
        (-0.03, 0.01, {"expect": "no_worse"}, "ruled_out"),
        (0.01, 0.01, {"expect": "equivalent"}, "holds"),
        (0.02, 0.01, {"expect": "equivalent"}, "open"),
        (0.03, 0.01, {"expect": "equivalent"}, "ruled_out"),
    ],
)
def test_outcomes_follow_the_bounds_unless_a_part_bars_them(gain, error, changes, outcome):
    rows = [row(gain, error, **changes)] * 3
    found = pooled(*rows, rows[0])
    assert found.outcome == outcome and ("is real" in found.reason) == (error == 0.002)
    for bars in ("holds", "ruled_out", "both"):
        barred = pooled(*rows, row(gain, error, bars=bars, reason="why", **changes))
        if outcome != "open" and bars in (outcome, "both"):
            assert barred == replace(found, outcome="open", reason=barred.reason, margin=barred.margin)
            assert barred.reason.startswith("part d") and barred.reason.endswith(": why")
        else:
            assert barred.outcome == outcome


def test_a_part_without_a_gain_is_not_passed_over():
    found = pooled(row(0.5), row(0.5), row(nan, reason="too few subjects"))
    assert (found.outcome, found.reason) == ("open", "part c has no gain: too few subjects") and isnan(found.gain)


@pytest.mark.parametrize(
    ("first", "second", "weakest"),
    [
        ("the method", "this fitted model", "these fitted models"),
        ("the method", "the method, on this training set", "the method, on these training sets"),
        ("the method, at new sites", "the method", "the method"),
        ("the method, at these sites", "these fitted models, at new sites", "these fitted models, at these sites"),
        ("the method, at new sites", "the method, at new sites", "the method, at new sites"),
    ],
)
def test_it_is_about_what_its_weakest_part_is(first, second, weakest):
    assert pooled(row(0, about=first), row(0, about=second)).about == weakest


@pytest.mark.parametrize(
    ("stated", "gain", "lies"),
    [
        (0.04, 0.04, "above"),
        (0, 0, "within"),
        (-0.03, -0.03, "below"),
        ("5%", 0.015, "within"),
        ("23%", 0.069, "above"),
    ],
)
def test_a_published_gain_is_set_beside_the_interval(stated, gain, lies):
    claim = SpanningClaim(statement="It helps", parts=("a", "b"), published=stated)
    gaps = [("eyes", -0.1), ("eyes", 0.3), ("skin", -0.4)]  # their mean size by data set is 0.3
    parts = [PooledPart("part", name, row(0.005, control_value=gap, outcome="open")) for name, gap in gaps]
    spanned = Spanned(ResolvedSpanningClaim(claim=claim, data_sets={}), parts)
    assert (spanned.metrics()["published"], spanned.metrics()["published_lies"]) == (gain, lies)
    assert re.search(f"The published gain of {gain}.* lies {lies} that interval", spanned.sentence())


def test_simulated_studies_are_seldom_wrong_and_decide_more_than_their_parts():
    simulation = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/spanning.py")))
    assert max(simulation.wrong_rates(simulation.DESIGNS["3 trials on one and 1 on another"], 1000)) < 0.065
    together, alone = simulation.power(simulation.DESIGNS["3 data sets"], count=300)
    assert together > 0.9 and alone < 0.5


def test_the_summary_opens_with_the_primary_claim_and_its_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = project_of()
    project.protocol = declaring.update(project)
    layout.SETTINGS.mkdir(parents=True)
    Path("data/settings/summary.yaml").write_text(as_yaml(resolve(project)[Path("data/settings/summary.yaml")]))
    for name, gain in (("a", 0.01), ("b", 0.02), ("c", 0.019)):
        result = {"claim": "helps", "outcome": "open", "verdict": "inconclusive", "about": "these fitted models"}
        names = {"arm": "balanced", "control": "plain", "metric": "auc", "aim": "higher"}
        tables = {"estimates": [], "comparisons": [vars(row(gain)) | result | names], "claims": [result]}
        Evaluation(*(as_table(*table) for table in tables.items()), {"format": 1}).write(f"results/classifier/{name}")
        write_caveats([], layout.RESULTS / "classifier" / name)
    runpy.run_path(str(ROOT / "stages/summary.py"))["main"]()

    claims = json.loads(Path("summary/metrics.json").read_text())["claims"]
    assert [(name, claim["outcome"]) for name, claim in claims.items()] == [("main", "holds"), ("lesser", "open")]
    assert (claims["main"]["gain"], claims["main"]["standing"]) == (0.017, "fixed_beforehand")
    assert [part["data_set"] for part in claims["main"]["parts"].values()] == ["eyes", "eyes", "spots"]
    page = Path("summary/index.html").read_text()
    shown = [
        "Primary claim: It helps",
        "(fixed beforehand)",
        "The mean gain on these 2 data sets was +0.017 (95% interval +0.003 to +0.031), against a mean margin of 0.02",
        "This is about these fitted models",
        "+0.019 (-0.001 to +0.039)",
        "It helps on eyes",
        'class="overview"',
    ]
    assert (places := [page.index(text) for text in shown]) == sorted(places)
