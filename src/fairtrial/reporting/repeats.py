"""A warning that several findings or conditions share is said once, with their names."""

import re
from collections.abc import Iterable

from fairtrial.config.errors import joined
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.rows import Row, grouped, warnings_of
from fairtrial.evaluation.warnings import Caution

# These concern the runs, whatever the finding.
_OF_RUNS = (Caution.PROVISIONAL, Caution.FIXED_MODELS, Caution.UNEQUAL, Caution.RESERVATION, Caution.SHARED_SUBJECTS)
_FIGURE = re.compile(r"(?<= )[-+]?\d[\d,.]*(?<![,.])(?=[ ,]|$)")  # a number that is no part of a name


def warnings_once(rows: Iterable[Row]) -> list[Remark]:
    """Those of these rows. Warnings that differ only in their figures are one, with the first's figures."""
    rows = list(rows)
    conditions = list(dict.fromkeys(row.condition for row in rows))
    if len(conditions) < 2:
        return _over_findings(rows)
    alike: dict[tuple[str, str, int], dict[str, Remark]] = {}
    for (arm, condition), own in grouped(rows, lambda row: (row.arm, row.condition)).items():
        # An arm and its control may have warnings of one pattern.
        for pattern, warnings in grouped(_over_findings(own), lambda one: _FIGURE.sub("", one.text)).items():
            for place, warning in enumerate(warnings):
                alike.setdefault((arm, pattern, place), {})[condition] = warning
    return list(dict.fromkeys(_over_conditions(own, conditions) for own in alike.values()))


def _over_conditions(by_condition: dict[str, Remark], conditions: list[str]) -> Remark:
    (name, first), *others = by_condition.items()
    same, everywhere = all(warning == first for _, warning in others), len(by_condition) == len(conditions)
    if same and everywhere:
        return first if first.kind in _OF_RUNS else Remark(first.kind, f"{first.text} (under every condition)")
    rest = "under every other condition" if everywhere else _where([other for other, _ in others])
    places = _where(list(by_condition)) if same else f"{_where([name])}, and likewise {rest}"
    return Remark(first.kind, f"{first.text} ({places})")


def _where(conditions: list[str]) -> str:
    """The trial's own cohort has no name if it has only one condition. An external one's is `on COHORT`."""
    own = [name for name in conditions if name and not name.startswith("on ")]
    others = [name or "on the internal test set" for name in conditions if name not in own]
    return joined([*([f"under {joined(own)}"] if own else []), *others])


def _over_findings(rows: list[Row]) -> list[Remark]:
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
