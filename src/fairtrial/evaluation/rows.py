"""The rows of the result tables, and what they say. Without pandas, so that the summary starts quickly."""

import json
from collections.abc import Callable, Hashable, Iterable
from math import isnan
from typing import Any, NamedTuple

from fairtrial.config.remarks import Remark, distinct, from_pairs

Row = Any  # has an attribute for each column of its table


class JudgedClaim(NamedTuple):
    row: Row
    comparisons: list[Row]
    deciding: Row  # the comparison that sets its outcome


def grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Any, list[Row]]:
    """In the order in which the keys first occur."""
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def judged_claims(claims: Iterable[Row], comparisons: Iterable[Row]) -> list[JudgedClaim]:
    own = grouped(comparisons, lambda row: row.claim)
    return [JudgedClaim(row, own[row.claim], deciding(own[row.claim], row.verdict, row.outcome)) for row in claims]


def deciding(comparisons: list[Row], verdict: str, outcome: str) -> Row:
    """The one of a claim's comparisons that sets its result: the clearest refutation, or else the weakest link."""
    rows = [row for row in comparisons if row.outcome == outcome]
    rows = [row for row in rows if row.verdict == verdict] or rows
    tested = [row for row in rows if not isnan(row.p)]
    extreme = min if verdict == "worse" else max
    return extreme(tested, key=lambda row: row.p, default=rows[0])


def warnings_of(row: Row) -> list[Remark]:
    return from_pairs(json.loads(row.remarks).get("warnings", [])) if row.remarks else []


def notes_of(row: Row) -> list[Remark]:
    return from_pairs(json.loads(row.remarks).get("note", [])) if row.remarks else []


def reasons_undefined(comparisons: Iterable[Row]) -> tuple[Remark, ...]:
    """Why some comparisons have no verdict, which is the first of their notes."""
    return distinct(notes_of(row)[0] for row in comparisons if row.verdict == "undefined")


def marked_reason(row: Row) -> str:
    return json.loads(row.remarks or "{}").get("reason", row.reason)
