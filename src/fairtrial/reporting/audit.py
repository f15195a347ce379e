"""The page that `fairtrial audit` writes."""

import pandas as pd

from fairtrial.evaluation.audit import Audit
from fairtrial.evaluation.metrics import AIMS, DEFINITIONS
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.reporting.curves import curves_section
from fairtrial.reporting.html import bullets, page, table, tag
from fairtrial.reporting.verdicts import claims_section, comparisons_section, estimates_section


def audit_page(audit: Audit, title: str = "Audit") -> str:
    """One self-contained page: verdicts first, then what they rest on."""
    body = []
    sections = {"Estimates": estimates_section(audit)}
    if not audit.comparisons.empty:
        sections = {"Verdicts": claims_section(audit), **sections, "All comparisons": comparisons_section(audit)}
    if audit.predictions is not None:
        body.append(tag("p", _scope(audit.estimates, audit.predictions.conditions[0].test.classes)))
        pairs = audit.comparisons.query("control != ''")[["arm", "control"]].to_numpy()
        compared = JudgeSettings(compare=tuple(dict.fromkeys(map(":".join, pairs))))
        sections["Curves"] = curves_section(audit.predictions, compared)
    sections["Metrics"] = _definitions()
    body.append(bullets(audit.notices, "warnings"))
    return page(title, "".join([*body, *(tag("h2", heading) + section for heading, section in sections.items())]))


def _scope(estimates: pd.DataFrame, classes: list[str]) -> str:
    def counted(values: pd.Series, noun: str) -> str:
        least, most = values.min(), values.max()
        return (f"{least:,} to " if least != most else "") + f"{most:,} {noun}" + ("s" if most != 1 else "")

    overall = estimates[estimates.attribute == ""]
    arms = counted(overall.groupby("condition").arm.nunique(), "arm")
    task = f"The positive class is '{classes[1]}'." if len(classes) == 2 else f"Classes: {', '.join(classes)}."
    cases = f"{counted(overall.cases, 'test case')} of {counted(overall.subjects, 'subject')}"
    return f"{arms} with {counted(overall.seeds, 'seed')}, on {cases}. {task}"


def _definitions() -> str:
    rows = [(name, metric.formula, AIMS[metric.direction]) for name, metric in DEFINITIONS.items()]
    note = "With more than two classes, AUC, rates and gaps are one-against-rest means over classes."
    return tag("p", note, css="muted") + table(pd.DataFrame(rows, columns=["metric", "formula", "better"]))
