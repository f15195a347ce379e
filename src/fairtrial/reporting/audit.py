"""The page that `fairtrial audit` writes, and its exports."""

from functools import cached_property
from pathlib import Path

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.audit import Audit, require_own_results
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import JudgedClaim
from fairtrial.reporting import estimates, methods_text, paper, usefulness, verdicts, words
from fairtrial.reporting.answer import answer
from fairtrial.reporting.curves import curves_section
from fairtrial.reporting.effects import is_contrast
from fairtrial.reporting.html import Html, chapter, join, page, tag
from fairtrial.reporting.judged import AT_HALF, Judged
from fairtrial.storage.files import whole_file

# Every release's page has this sentence, which tells it from a user's own report.html.
OPENING = "We judged a table of predictions with fairtrial, which did not see how the models were trained."


class AuditedTable(Judged):
    def __init__(self, audit: Audit) -> None:
        self.unit = audit.unit
        if audit.predictions.conditions[0].test.task == "values":  # a row may be a scan, a slide or anything else
            self.item, self.unit = "case", "case" if audit.unit == "image" else audit.unit
        super().__init__(audit, audit.predictions, audit.settings)

    @property
    def caveats(self) -> list[Remark]:
        return [Remark.note(notice) for notice in self.evaluation.notices]

    @cached_property
    def methods(self) -> str:
        return " ".join([OPENING, *methods_text.judging(self), *self.evaluation.notices])

    def operating_point(self, condition: str, arm: str, finding: str = "") -> str:
        whole = None if finding else self.test_cases(condition)
        tests = [whole] if whole else [test for test in self.splits(condition) if len(test.classes) == 2]
        runs = [run for test in tests for run in test.runs.get(arm, {}).values()]
        if runs and all(len(run.scores) == 1 and np.array_equal(run.predictions, run.scores[0] >= 0.5) for run in runs):
            return AT_HALF
        if runs and all(len(run.scores) > 1 and np.array_equal(run.predictions, run.scores.argmax(0)) for run in runs):
            return "the class with the highest score"
        return "the table's own prediction"


def audit_page(audit: Audit, title: str = "Audit") -> str:
    """One self-contained page: the answer first, and what it rests on folded below."""
    return page(title, _body(AuditedTable(audit)))


def _body(audited: AuditedTable) -> Html:
    statements = {claim.row.claim: _statement(claim) for claim in audited.claims}
    sections = {
        "Each claim in detail": verdicts.claims_section(audited, statements),
        "Methods": tag("p", audited.methods),
        "More results by group": usefulness.section(audited),
        "All results": estimates.estimates_section(audited),
        "All comparisons": verdicts.comparisons_section(audited),
        "ROC, calibration and decision curves": curves_section(audited),
        "What the metrics mean": estimates.glossary(audited),
    }
    return join([answer(audited, statements), *(chapter(heading, body) for heading, body in sections.items() if body)])


def _statement(claim: JudgedClaim) -> str:
    row, count = claim.deciding, len(claim.comparisons)
    what = words.quantity(row) if count == 1 else METRICS[row.metric].name
    each = f"In each of {count} comparisons, " if count > 1 else ""
    if is_contrast(row) and not row.control and not row.control_value:
        return f"{each}{'for' if each else 'For'} {row.arm}, the {'gap in ' * bool(each)}{what} is too small to matter"
    relation = {"better": "better than", "no_worse": "no worse than", "equivalent": "alike to"}[row.expect]
    other = row.control or f"a target of {row.control_value:g}".replace(" of nan", "")
    return f"{each}{row.arm} is {relation} {other} in {what}"


def require_own_files(out: Path) -> None:
    """Refuse a folder in which an audit would replace something that no audit wrote."""
    require_own_results(out)
    report = out / "report.html"
    if report.exists() and not (report.is_file() and OPENING.encode() in report.read_bytes()):
        raise UserError(f"the report would overwrite {report}, which no audit wrote; choose another --out")


def write_audit(audit: Audit, title: str, out: Path) -> list[str]:
    """Write the tables, the page and the exports. Returns notes for the user."""
    require_own_files(out)
    audited, exports = AuditedTable(audit), out / "paper"
    body = _body(audited)
    out.mkdir(parents=True, exist_ok=True)
    with whole_file(out / "report.html") as draft:
        draft.write_text(page(title, body), encoding="utf-8", errors="replace", newline="\n")
        audit.write(out)
    if not paper.may_replace(exports):
        return [f"{exports} holds files of your own, so nothing was exported there. Choose another --out."]
    paper.write_paper(audited, body.figures, exports)
    return []
