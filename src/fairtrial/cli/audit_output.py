"""What `fairtrial audit` prints."""

import sys
from math import isnan
from typing import TYPE_CHECKING

from fairtrial.evaluation.rows import Row, warnings_of

if TYPE_CHECKING:
    from fairtrial.evaluation.audit import Audit

_MOST_WARNINGS = 20  # many arms and findings can earn hundreds


def print_audit(result: "Audit", notes: list[str]) -> None:
    for notice in (*result.notices, *notes):
        print(f"note: {notice}", file=sys.stderr)
    rows = [*result.claims.itertuples(), *result.estimates[result.estimates.remarks != ""].itertuples()]
    findings: dict[str, dict[str, None]] = {}  # by warning
    of_whole = {warning.kind for row in rows if not row.finding for warning in warnings_of(row)}
    for row in rows:  # a warning of the whole task names the findings that it concerns
        for warning in (one for one in warnings_of(row) if not row.finding or one.kind not in of_whole):
            findings.setdefault(str(warning), {})[str(row.finding)] = None
    for text, own in list(findings.items())[:_MOST_WARNINGS]:
        print(f"warning: {text}" + ("" if "" in own else f" (in {', '.join(own)})"), file=sys.stderr)
    if len(findings) > _MOST_WARNINGS:
        print(f"warning: {len(findings) - _MOST_WARNINGS:,} more are in the result tables", file=sys.stderr)
    for claim in result.claims.itertuples():
        _print_claim(claim, list(result.comparisons[result.comparisons.claim == claim.claim].itertuples()))


def _print_claim(claim: Row, comparisons: list[Row]) -> None:
    # A verdict answers "is it better?". It would mislead as the heading of another claim, or of a gain that is small.
    is_small = claim.verdict in ("better", "equivalent") and claim.outcome != "holds"
    misleads = comparisons[0].expect != "better" or is_small
    print(f"{claim.outcome if misleads else claim.verdict}: {claim.statement}")
    print(f"  outcome: {claim.outcome}" + (f", as {claim.reason}" if claim.reason else ""))
    if claim.about:
        print(f"  about: {claim.about}")
    for row in comparisons:
        what = " ".join(filter(None, (row.condition, row.finding, row.metric, row.attribute, row.group)))
        effect = f"{row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f}), p = {row.p:.2g}"
        effect += "" if isnan(row.p_holm) else f", Holm p = {row.p_holm:.2g}"
        print(f"  {what}: {row.verdict}, {row.note if row.verdict == 'undefined' else effect}")
