"""A warning that several findings share is said once, with their names."""

import re
from collections.abc import Iterable

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.rows import Row, warnings_of
from fairtrial.reporting.words import joined

_FIGURE = re.compile(r"(?<= )[-+]?\d[\d,.]*(?<![,.])(?=[ ,]|$)")  # a number that is no part of a name


def warnings_once(rows: Iterable[Row]) -> list[Remark]:
    """Those of these rows. Findings' warnings that differ only in their figures are one, with the first's figures."""
    whole: dict[Remark, None] = {}
    alike: dict[tuple[str, str], dict[str, Remark]] = {}
    for row in rows:
        for warning in warnings_of(row):
            if row.finding:
                pattern = _FIGURE.sub("", warning.text.replace(row.finding, ""))
                alike.setdefault((row.arm, pattern), {}).setdefault(row.finding, warning)
            else:
                whole[warning] = None
    named = {warning for own in alike.values() for warning in own.values()}
    merged = [_merged(by_finding) for by_finding in alike.values()]
    return list(dict.fromkeys([*(warning for warning in whole if warning not in named), *merged]))


def _merged(by_finding: dict[str, Remark]) -> Remark:
    (name, first), *others = by_finding.items()
    if all(warning == first for _, warning in others):
        return Remark(first.kind, f"{first.text} (for {joined(list(by_finding))})")
    return Remark(first.kind, f"{first.text} (for {name}, and likewise for {joined([name for name, _ in others])})")
