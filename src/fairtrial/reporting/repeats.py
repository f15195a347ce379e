"""A warning that several findings share is said once, with their names."""

import re
from collections.abc import Iterable

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.rows import Row, warnings_of
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting.words import joined

# These concern the runs, whatever the finding.
_OF_RUNS = (Caution.PROVISIONAL, Caution.FIXED_MODELS, Caution.UNEQUAL, Caution.RESERVATION, Caution.SHARED_SUBJECTS)
_FIGURE = re.compile(r"(?<= )[-+]?\d[\d,.]*(?<![,.])(?=[ ,]|$)")  # a number that is no part of a name


def warnings_once(rows: Iterable[Row]) -> list[Remark]:
    """Those of these rows. Findings' warnings that differ only in their figures are one, with the first's figures."""
    rows = list(rows)
    whole = dict.fromkeys(
        (row.arm, warning)
        for row in rows
        for warning in warnings_of(row)
        if not row.finding or warning.kind in _OF_RUNS
    )
    alike: dict[tuple[str, str], dict[str, Remark]] = {}
    for row in (row for row in rows if row.finding):
        for warning in warnings_of(row):
            # The warning of a mean names the findings that have it.
            said = [one for arm, one in whole if (arm, one.kind) == (row.arm, warning.kind)]
            if not any(one == warning or row.finding in one.text for one in said):
                pattern = _FIGURE.sub("", warning.text.replace(row.finding, ""))
                alike.setdefault((row.arm, pattern), {}).setdefault(row.finding, warning)
    return list(dict.fromkeys([*(warning for _, warning in whole), *map(_merged, alike.values())]))


def _merged(by_finding: dict[str, Remark]) -> Remark:
    (name, first), *others = by_finding.items()
    if all(warning == first for _, warning in others):
        return Remark(first.kind, f"{first.text} (for {joined(list(by_finding))})")
    return Remark(first.kind, f"{first.text} (for {name}, and likewise for {joined([name for name, _ in others])})")
