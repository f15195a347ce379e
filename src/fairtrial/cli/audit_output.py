"""What `fairtrial audit` prints: the notes, warnings and sentences of its page."""

import sys

from fairtrial.config.remarks import NOTE, distinct
from fairtrial.reporting import claims, words
from fairtrial.reporting.audit import AuditedTable

_MOST_WARNINGS = 20  # many arms and findings can earn hundreds


def print_audit(audited: AuditedTable, notes: list[str]) -> None:
    of_claims = [warning for claim in audited.claims for warning in claims.warnings(claim)]
    remarks = distinct([*audited.cautions(audited.arms), *notes, *of_claims])
    warnings = [remark for remark in remarks if remark.kind != NOTE]
    for note in (remark for remark in remarks if remark.kind == NOTE):
        print(f"note: {note}", file=sys.stderr)
    for warning in warnings[:_MOST_WARNINGS]:
        print(f"warning: {warning}", file=sys.stderr)
    if len(warnings) > _MOST_WARNINGS:
        print(f"warning: {len(warnings) - _MOST_WARNINGS:,} more are in the result tables", file=sys.stderr)
    for claim in audited.claims:
        print(f"{claim.row.outcome}: {claims.heading(claim, audited.statements[claim.row.claim])}")
        print(f"  {claims.sentence(*claim)}")
        for row in claim.comparisons:
            what = [f"{row.outcome}: {words.effect(row)}"] if claim.comparisons[1:] else []
            if facts := [*what, *words.p_values(row)]:
                print(f"  {', '.join(facts)}")
