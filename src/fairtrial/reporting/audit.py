"""The page that `fairtrial audit` writes, and its exports."""

from functools import cached_property
from pathlib import Path

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.audit import Audit, require_own_results
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import JudgedClaim
from fairtrial.reporting import estimates, groups, methods_text, usefulness, verdicts, words
from fairtrial.reporting.answer import answer
from fairtrial.reporting.curves import curves_section
from fairtrial.reporting.effects import is_contrast
from fairtrial.reporting.html import Html, chapter, join, page
from fairtrial.reporting.judged import AT_HALF, UNNAMED_ARM, Judged
from fairtrial.reporting.names import Names
from fairtrial.reporting.paper.export import may_replace, write_paper
from fairtrial.reporting.population import Headcount, Population
from fairtrial.storage.files import whole_file
from fairtrial.tables.labels import telling_names

# Every release's page has this sentence, which tells it from a user's own report.html.
OPENING = "We judged a table of predictions with fairtrial, which did not see how the models were trained."
STATEMENTS = {
    "better": "{arm} is better than {other} in {what}",
    "no_worse": "{arm} is no worse than {other} in {what}",
    "equivalent": "{arm} is equivalent to {other} in {what}",
    "alone": "For {arm}, the {what} is too small to matter",
}


class AuditedTable(Judged):
    def __init__(self, audit: Audit, title: str = "Audit", names: Names | None = None) -> None:
        self.audit, self.title, self.unit = audit, title, audit.unit
        conditions = audit.predictions.conditions
        if conditions[0].test.task == "values":  # a row may be a scan, a slide or anything else
            self.item, self.unit = "case", "case" if audit.unit == "image" else audit.unit
        # The table's own words stay as they are, even where they look like a baseline or an external cohort.
        arms = {arm: arm for one in conditions for arm in one.test.runs}
        arms = {"model": UNNAMED_ARM} if list(arms) == ["model"] else arms
        own = {one.name: one.name for one in conditions}
        names = (names or Names()).over(columns=audit.headers, arms=arms, conditions=own)
        super().__init__(audit, audit.predictions, audit.settings, names)
        if audit.label_column and len(self.classes) == 2:
            self.classes = telling_names(self.classes, names.column(audit.label_column))

    @property
    def caveats(self) -> list[Remark]:
        return [Remark.note(self.names.text(notice)) for notice in self.evaluation.notices]

    @property
    def statements(self) -> dict[str, str]:
        return {claim.row.claim: _statement(claim) for claim in self.claims}

    @cached_property
    def population(self) -> Population:
        condition = self.page_conditions[0]
        first_arm = next(iter(self.splits(condition)[0].runs))
        whole, *by_group = (one for one in groups.results(self, [first_arm]) if one.condition == condition)
        if (test := self.test_cases(condition)) and self.view.calls:
            labels = dict(
                zip(self.classes, np.bincount(test.labels, minlength=len(self.classes)).tolist(), strict=True)
            )
        else:
            parts = self.view.findings.names if self.view.findings and self.view.calls else []
            labels = {name: self.positives(condition, "", "", name) or 0 for name in parts}
        sizes: dict[str, int | str] = {one.title: one.cases for one in by_group}
        tested = Headcount(whole.cases, whole.subjects, self.unit, labels, sizes)
        notes = [f"Counts are those {words.under(condition)}."] if condition else []
        notes += [f"Counts are the largest of any {self.counted_by}."] if self.counted_by else []
        notes += map(self.names.text, self.predictions.scope)
        return Population(self.audit.offered, self.audit.left_out, {"Test": tested}, notes=notes)

    @cached_property
    def method_sections(self) -> dict[str, str]:
        sections = {
            "Predictions": [OPENING, *methods_text.left_out(self.population, self.item)],
            "Evaluation": methods_text.evaluation(self),
            "Sites": methods_text.sites(self),
            "Statistical analysis": methods_text.statistics(self),
            "Software": methods_text.software(),
        }
        return {heading: text for heading, own in sections.items() if (text := " ".join(own))}

    def operating_point(self, condition: str, arm: str, finding: str = "") -> str:
        whole = None if finding else self.test_cases(condition)
        tests = [whole] if whole else [test for test in self.splits(condition) if len(test.classes) == 2]
        runs = [run for test in tests for run in test.runs.get(arm, {}).values()]
        if runs and all(len(run.scores) == 1 and np.array_equal(run.predictions, run.scores[0] >= 0.5) for run in runs):
            return AT_HALF
        if runs and all(len(run.scores) > 1 and np.array_equal(run.predictions, run.scores.argmax(0)) for run in runs):
            return "the class with the highest score"
        return "the table's own prediction"


def audit_page(audit: Audit, title: str = "Audit", names: Names | None = None) -> str:
    """One self-contained page: the answer first, and what it rests on folded below."""
    return page(title, _body(AuditedTable(audit, title, names)))


def _body(audited: AuditedTable) -> Html:
    sections = {
        "Each claim in detail": verdicts.claims_section(audited),
        "Methods": audited.methods_paragraph(),
        "More results by group": usefulness.section(audited),
        "All results": estimates.estimates_section(audited),
        "All comparisons": verdicts.comparisons_section(audited),
        "ROC, calibration and decision curves": curves_section(audited),
        "What the metrics mean": estimates.glossary(audited),
    }
    return join([answer(audited), *(chapter(heading, body) for heading, body in sections.items() if body)])


def _statement(claim: JudgedClaim) -> str:
    row, count = claim.deciding, len(claim.comparisons)
    kind = "alone" if is_contrast(row) and not row.control and not row.control_value else row.expect
    what = words.quantity(row)
    if count > 1:
        what = ("gap in " if is_contrast(row) else "") + METRICS[row.metric].name
    other = row.control or f"a target of {row.control_value:g}".replace(" of nan", "")
    where = f", in each of {count} comparisons" if count > 1 else ""
    text = STATEMENTS[kind].format(arm=row.arm, other=other, what=what) + where
    return words.capitalised(text) if row.arm == UNNAMED_ARM else text


def require_own_files(out: Path) -> None:
    """Refuse a folder in which an audit would replace something that no audit wrote."""
    require_own_results(out)
    report = out / "report.html"
    if report.exists() and not (report.is_file() and OPENING.encode() in report.read_bytes()):
        raise UserError(f"the report would overwrite {report}, which no audit wrote; choose another --out")


def write_audit(audited: AuditedTable, out: Path) -> list[str]:
    """Write the tables, the page and the exports. Returns notes for the user."""
    require_own_files(out)
    body, exports = _body(audited), out / "paper"
    out.mkdir(parents=True, exist_ok=True)
    with whole_file(out / "report.html") as draft:
        draft.write_text(page(audited.title, body), encoding="utf-8", errors="replace", newline="\n")
        audited.audit.write(out)
    if not may_replace(exports):
        return [f"{exports} holds files of your own, so nothing was exported there. Choose another --out."]
    write_paper(audited, body.figures, exports)
    return []
