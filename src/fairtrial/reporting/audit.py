"""The page that `fairtrial audit` writes, and its exports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.audit import Audit
from fairtrial.evaluation.inputs.predictions import Predictions
from fairtrial.evaluation.metrics import METRICS
from fairtrial.reporting import methods_text, paper, verdicts, words
from fairtrial.reporting.answer import answer, decided
from fairtrial.reporting.curves import curves_section
from fairtrial.reporting.html import Html, Nothing, chapter, join, page, tag
from fairtrial.reporting.judged import AT_HALF, Judged


class AuditedTable(Judged):
    def __init__(self, audit: Audit) -> None:
        self.evaluation, self.judge, self._predictions = audit, audit.settings, audit.predictions
        self.classes = audit.predictions.conditions[0].test.classes if audit.predictions else ["negative", "positive"]

    @property
    def predictions(self) -> Predictions | None:
        return self._predictions

    @property
    def arms(self) -> list[str]:
        if self.predictions is None:
            return list(dict.fromkeys(self.evaluation.estimates.arm))
        return list(dict.fromkeys(arm for condition in self.predictions.conditions for arm in condition.test.runs))

    def caveats(self) -> list[Remark]:
        return [Remark.note(notice) for notice in self.evaluation.notices]

    def operating_point(self, condition: str, arm: str) -> str:
        test = self.test_cases(condition)
        runs = list(test.runs[arm].values()) if test else []
        if runs and all(len(run.scores) == 1 and np.array_equal(run.predictions, run.scores[0] >= 0.5) for run in runs):
            return AT_HALF
        if runs and all(len(run.scores) > 1 and np.array_equal(run.predictions, run.scores.argmax(0)) for run in runs):
            return "the class with the highest score"
        return "the table's own prediction"

    def methods(self) -> Iterator[str]:
        yield "We judged a table of predictions with fairtrial, which did not see how the models were trained."
        yield from methods_text.judging(self)
        yield from self.evaluation.notices


def audit_page(audit: Audit, title: str = "Audit") -> str:
    """One self-contained page: the answer first, and what it rests on folded below."""
    audited = AuditedTable(audit)
    sections = {
        "Each claim in detail": verdicts.claims_section(audit),
        "Methods": tag("p", " ".join(audited.methods())),
        "All results": verdicts.estimates_section(audit),
        "All comparisons": verdicts.comparisons_section(audit),
    }
    if audit.predictions is not None:
        curves = curves_section(audit.predictions, audit.settings, audited.headline_arms, audit.estimates)
        sections["ROC and calibration curves"] = curves
    sections["What the metrics mean"] = verdicts.glossary()
    statements = {claim.claim: _statement(row, len(rows)) for claim, rows, row in decided(audit)}
    folded = [chapter(heading, Html(body)) for heading, body in sections.items() if not isinstance(body, Nothing)]
    body = join([answer(audited, statements), *folded])
    return Html(page(title, body), body.figures)


def _statement(row: Any, comparisons: int) -> str:
    relation = {"better": "better than", "no_worse": "no worse than", "equivalent": "alike to"}[row.expect]
    other = row.control or f"a target of {row.control_value:g}".replace(" of nan", "")
    what = words.quantity(row) if comparisons == 1 else f"{METRICS[row.metric].name}, in every comparison"
    if words.is_contrast(row) and not row.control and not row.control_value:
        return f"For {row.arm}, the {what} is too small to matter"
    return f"{row.arm} is {relation} {other} in {what}"


def write_audit(audit: Audit, title: str, out: Path) -> list[str]:
    """Write the tables, the page and the exports. Returns notes for the user."""
    report, exports = audit_page(audit, title), out / "paper"
    audit.write(out)
    (out / "report.html").write_text(report, encoding="utf-8", errors="replace", newline="\n")
    if not paper.may_replace(exports):
        return [f"{exports} holds files of your own, so nothing was exported there. Choose another --out."]
    paper.write_paper(AuditedTable(audit), report, exports)
    return []
