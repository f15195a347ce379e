"""What a reader is told: the answer, the results by group, the exports and the page of errors."""

import re
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, row, trial
from helpers import ROOT, fairtrial
from running import call, commit
from scipy.stats import chi2_contingency

from fairtrial.cli import reference
from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.results import rows_of
from fairtrial.evaluation.rows import judged_claims
from fairtrial.pipeline.notebooks import text_and_code
from fairtrial.reporting import claims, data_card, groups, methods_text, mistakes
from fairtrial.reporting.audit import AuditedTable, audit_page, write_audit
from fairtrial.reporting.html import Html
from fairtrial.reporting.logs import over_seeds
from fairtrial.reporting.names import Names
from fairtrial.reporting.notebook import execute
from fairtrial.reporting.outline import Outline
from fairtrial.reporting.paper.formats import Table, as_latex

# `old` misses most findings in women. The column `age` sorts before `sex`, and means nothing.
TABLE = trial({"new": 1.5, "old": (0.3, 2)}, cases=600, seeds=2)
TABLE = TABLE.assign(age=np.where(TABLE.case.astype(int) % 2, "20 - 40", "41 - 60"))
TABLE = TABLE[["age", *TABLE.columns[:-1]]].assign(label=TABLE.label.map({0: "clear", 1: "opacity"}))


def audited(table=TABLE, **options):
    return audit(table, positive="opacity", resamples=200, **options)


def claims_of(evaluation):
    return judged_claims(
        *(Names().rows(rows_of(one), "subject") for one in (evaluation.claims, evaluation.comparisons))
    )


def words(markup):
    return " ".join(re.sub(r"<style.*?</style>|<[^>]+>", " ", markup, flags=re.DOTALL).split())


def test_every_metric_has_a_plain_name():
    assert not [metric.key for metric in METRICS.values() if "_" in metric.name + metric.meaning]


def test_without_claims_the_largest_gap_leads_under_the_users_class_names():
    found = audited()
    said = words(audit_page(found).split("<details")[0])
    female, male = (estimate(found, "sensitivity", "sex", group, arm="old").value for group in ("female", "male"))
    assert f"in the sensitivity of old by sex: {male:.2f} for male against {female:.2f} for female" in said
    assert said.index("sex: female") < said.index("age: 20 - 40") and "\u201copacity\u201d" in said
    assert "a score of at least 0.5" in said and "Sensitivity is the share" in said and "tpr" not in said
    gaps = found.metrics["arms"]["old"]["sensitivity_gap"]
    assert gaps["sex"] == pytest.approx(male - female, abs=1e-3) and gaps["age"] < 0.1


def test_the_table_by_group_counts_each_group_once_and_holds_no_contrast():
    shown = groups.results(AuditedTable(audited()), ["old"])
    assert [one.title for one in shown] == ["All", "sex: female", "sex: male", "age: 20 - 40", "age: 41 - 60"]
    women = TABLE.query("arm == 'old' and seed == 0 and sex == 'female'")
    assert (shown[1].cases, shown[1].positives) == (len(women), (women.label == "opacity").sum())


def test_the_table_by_group_is_at_the_stated_operating_point(tmp_path):
    table = pd.concat([TABLE.assign(split="test"), TABLE.assign(split="val", case=TABLE.case + "v")])
    found = audited(
        table.assign(subject=table.case),
        posthoc=["old"],
        operating_point={"sensitivity": 0.9},
        compare=["new:old+at_new"],
    )
    shown = groups.on_the_page(AuditedTable(found))
    stated, matched = "old (threshold set for sensitivity)", "old (threshold matched to new)"
    assert list(dict.fromkeys(one.arm for one in shown)) == [stated, "new", matched]
    assert shown[0].estimates["sensitivity"].value == pytest.approx(0.9, abs=0.01)
    assert (shown[1].title, shown[1].estimates["auc"].value) == (
        "sex: female",
        estimate(found, "auc", "sex", "female", arm="old").value,
    )
    write_audit(AuditedTable(found, "Audit"), tmp_path)
    for file in ("report.html", "paper/methods.txt"):
        said = words((tmp_path / file).read_text())
        assert (
            f"For {stated}, a case was called by a threshold set for a sensitivity of 0.9 on validation cases" in said
        )
        assert f"For {matched}, a case was called by the threshold that calls as many validation cases" in said
    exported = (tmp_path / "paper/groups.md").read_text()
    assert "| old (thresholds by sex) | sex: female |" in exported and "a threshold for each group of sex" in exported


@pytest.mark.parametrize(
    ("comparison", "gain"),
    [
        ({"metric": "auc"}, lambda ours, theirs: ours - theirs),
        ({"metric": "eod", "attribute": "sex"}, lambda ours, theirs: theirs - ours),
        ({"metric": "tpr", "attribute": "sex", "group": "female - male"}, lambda ours, theirs: abs(theirs) - abs(ours)),
        ({"metric": "tpr", "attribute": "sex", "group": "male - female"}, lambda ours, theirs: abs(theirs) - abs(ours)),
    ],
)
def test_a_gain_is_positive_where_the_arm_is_better_and_its_picture_agrees_with_the_outcome(comparison, gain):
    found = judged(trial({"new": 2, "old": (0.3, 2)}), {"claims": {"c": claim(comparison | {"margin": 0.02})}})
    own = row(found.comparisons, claim="c")
    assert own.gain == pytest.approx(gain(own.arm_value, own.control_value))
    assert own.outcome == "holds" and 0 < own.gain_low <= own.shown_over < own.gain < own.gain_high
    page = claims.claim_list(claims_of(found)).markup
    assert f"a gain of {own.gain:+.3f} (95% interval {own.gain_low:+.3f} to" in page and "margin \u00b10.02" in page
    assert float(re.search(r'cx="([\d.]+)%', page)[1]) > 50


def test_a_failed_claim_has_the_colour_and_mark_of_its_outcome_though_its_verdict_is_equivalent():
    found = audit(trial({"new": 1.5, "old": 1.5}), compare=["new:old"], margin=0.03, resamples=200)
    assert found.claims[["verdict", "outcome"]].values.tolist() == [["equivalent", "ruled_out"]]
    claimed = audit_page(found).split("<summary>Methods")[0].split("</style>")[1]
    assert set(re.findall(r'class="(?:badge|bar|claim) (\w+)', claimed)) == {"ruled_out"}
    assert "\u2717 Ruled out" in claimed and "A gain of 0.03 or more is ruled out" in claimed
    assert "new is better than old in AUC, by 0.03 or more" in claimed


def test_a_warning_stays_with_the_figure_that_it_is_about():
    table = TABLE.assign(label=TABLE.label == "opacity")
    both = claim({"metric": "eod", "attribute": ["sex", "age"], "margin": 0.05})
    found = judged(
        table, {"claims": {"c": both | {"comparisons": [both["comparisons"][0] | {"arm": "old", "control": "new"}]}}}
    )
    [(_, comparisons, deciding)] = claims_of(found)
    assert deciding.attribute == "sex"
    about_age = ["the age gap" in one.warnings for one in comparisons]
    assert about_age == [False, True]
    assert "the age gap of old and of new (claim 1)" in claims.limits_box(claims_of(found), []).markup


def test_an_audit_exports_groups_counts_and_margins_and_replaces_only_its_own_files(tmp_path):
    assert write_audit(AuditedTable(audited(compare=["new:old"], margin=0.02), "title"), tmp_path) == []
    table = (tmp_path / "paper/claims.md").read_text()
    assert re.search(r"\| margin \|.*\| 0.02 \|", table, re.DOTALL) and "only 2 seeds" in table
    assert "Performance on 600 patients" in (tmp_path / "paper/results.md").read_text()
    curves = [file.name.split("-", 2)[2] for file in tmp_path.glob("paper/figure-*roc*")]
    assert len(set(curves)) == len(curves) == 5  # the arms together, and each by two attributes

    write_audit(AuditedTable(audited(TABLE.query("arm == 'old'")), "title"), tmp_path)
    assert not [*tmp_path.glob("paper/claims.*"), *tmp_path.glob("paper/forest.*")]
    assert "\\textit{old}} \\\\\nAll & 600 &" in (tmp_path / "paper/groups.tex").read_text()
    assert "| specificity |" in (tmp_path / "paper/results.md").read_text()

    (mine := tmp_path / "mine/paper/results.tex").parent.mkdir(parents=True)
    mine.write_text("my manuscript")
    assert "files of your own" in write_audit(AuditedTable(audited(), "title"), tmp_path / "mine")[0]
    assert mine.read_text() == "my manuscript" and (tmp_path / "mine/report.html").exists()


def test_a_section_with_nothing_to_say_is_absent():
    outline = Outline()
    for source, outputs in [
        ("## Empty\n\nIntroduction\n\n### Within", []),
        ("## Full\n\n### Idle", []),
        ("### Busy\n\nAbout nothing", []),
        ("About a table", [Html("TABLE")]),
    ]:
        outline.add_markdown(source)
        outline.add_outputs(outputs)
    outline.add_markdown("## Prose\n\nalone")
    assert words(outline.as_html().markup) == "Full Busy About a table TABLE Prose alone"


def test_a_notebook_runs_in_this_process_and_is_one_that_jupyter_reads(tmp_path):
    notebook = nbformat.reads(text_and_code("classifier")[0], 4)
    nbformat.validate(notebook)
    start = "from fairtrial.reporting.html import nothing, tag\nfrom fairtrial.reporting.notebook import show\n"
    notebook.cells[1:] = [
        nbformat.v4.new_code_cell(start + "show(tag('p', name))\nlength = len(name)"),
        nbformat.v4.new_markdown_cell("## Idle\n\nProse"),
        nbformat.v4.new_code_cell("show(nothing('There is none.'))"),
    ]
    nbformat.write(notebook, path := tmp_path / "study.ipynb")
    report = execute(path, name="<it's>")
    assert report.body.markup == "<p>&lt;it&#x27;s&gt;</p>" and report.variables["length"] == 6
    assert report.notebook == execute(path, name="<it's>").notebook
    nbformat.validate(executed := nbformat.reads(report.notebook, 4))
    first, idle = (output.data["text/html"] for cell in executed.cells for output in cell.get("outputs", []))
    assert first.startswith("<style>") and first.endswith(report.body.markup) and words(idle) == "There is none."


def test_the_summary_and_the_settings_need_no_numerical_library():
    script = "import sys, fairtrial.reporting.summary, fairtrial.evaluation.settings; assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_users_text_stays_text_in_latex():
    written = as_latex(Table(pd.DataFrame({"group": ["[a] <60 | 5% & $x_1^2$ \\input{f}"]}), "Caption"))
    expected = r"{[}a] $<$60 $|$ 5\% \& \$x\_1\textasciicircum{}2\$ \textbackslash{}input\{f\} \\"
    assert expected in written.splitlines()


@pytest.mark.parametrize("cells", [[[12, 5], [3, 9.5]], [[5, 5], [5, 5.2]], [[30, 2, 8], [4, 20, 9], [7, 7, 1]]])
def test_the_test_for_a_shortcut_is_scipys(cells):
    assert data_card.independence_p(np.array(cells)) == pytest.approx(chi2_contingency(cells).pvalue)


def test_the_methods_say_once_what_arms_share_and_count_the_runs_that_differ():
    runs = {
        (condition, arm): [
            [
                "It was same.",
                f"Its name was {arm}.",
                f"Training was in {condition}.",
                f"It was {'pruned' if arm == 'b' and run else 'whole'}.",
            ]
            for run in range(3)
        ]
        for condition in "xy"
        for arm in "abc"
    }
    assert list(methods_text.arms(runs))[2:] == [
        "Each model was same.",
        "Each of a and c was whole.",
        "For each model under x, training was in x.",
        "For each model under y, training was in y.",
        "For a, the name was a.",
        "For b, the name was b.",
        "It was whole (in 1 of 3 runs).",
        "It was pruned (in 2 of 3 runs).",
        "For c, the name was c.",
    ]


def test_a_time_has_no_negative_interval_but_a_saving_may():
    values = pd.Series([0.1, 0.2, 6.0])
    assert ">0 to" in over_seeds(values).markup and "-6." in over_seeds(values, signed=True).markup


def test_errors_are_those_of_most_seeds_with_the_most_confident_first(cohort, tmp_path):
    cases = cohort.cases.head(4)
    right = np.array([[0.9, 0.9, 0.9], [0.4, 0.3, 0.6], [0.1, 0.1, 0.1], [0.1, 0.8, 0.8]])  # (case, seed)
    scores = np.where(cases.label.to_numpy()[:, None], right, 1 - right)
    rows = pd.concat(
        cases.assign(label=cases.label.astype(str), score=own, prediction=(own > 0.5).astype(int).astype(str))
        for own in scores.T
    )
    assert mistakes.confident_errors(rows, cohort.classes).index.tolist() == cases.case.iloc[[2, 1]].tolist()
    mistakes.write_errors(cohort, {}, rows, 8, "title", page := tmp_path / "errors.html")
    assert set(re.findall(r'alt="([^"]+)', page.read_text())) == set(cases.case.iloc[[1, 2]])
    with pytest.raises(UserError, match="cohort has changed"):
        mistakes.write_errors(cohort, {}, rows.assign(case=rows.case + "x"), 8, "title", page)
    with pytest.raises(UserError, match="did you mean 'plain'"):
        mistakes.chosen_rows(rows.assign(split="test", condition="", arm="plain"), "plane", None)


def test_errors_before_training_say_what_to_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fairtrial("init", ".")
    with pytest.raises(UserError, match="run `dvc repro`"):
        fairtrial("errors")
    with pytest.raises(UserError, match="did you mean 'classifier/shortcut'"):
        fairtrial("errors", "classifier/shortcat")


def test_the_documented_table_of_experiments_shows_outcomes_and_gaps_and_fits_a_screen(tmp_path):
    fairtrial("init", tmp_path)
    for file in [ROOT / "dvc.lock", *ROOT.glob("results/*/*/metrics.json")]:
        (copy := tmp_path / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    commit(tmp_path)
    command = re.search(r"^dvc exp show .*", (ROOT / "docs/teams.md").read_text(), re.MULTILINE)[0]
    table = call(tmp_path, "sh", "-c", command)
    assert re.search(r"workspace +\| ruled_out +\| holds +\| 0\.\d+ +\| 0\.\d+", table)
    assert max(map(len, table.splitlines())) <= 160


def test_the_reference_is_up_to_date():
    assert (ROOT / reference.PAGE).read_text(encoding="utf-8") == reference.text(), "run `make pipeline`"


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor and target.exists() else []
            )
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, file, anchor))
    assert broken == []
