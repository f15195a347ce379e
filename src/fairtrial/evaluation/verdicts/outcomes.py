"""What can become of a claim, and what would settle an open one. Without numpy, so that the summary starts quickly."""

from collections.abc import Sequence
from dataclasses import dataclass

HOLDS, RULED_OUT, OPEN = "holds", "ruled_out", "open"
SUBJECTS, RUNS, BOTH, NOTHING = "more subjects", "more runs", "more subjects and runs", "nothing"
WORKING_ARM = "settings under which the arm works"
FAILED_CONTROL = "the positive control did not hold, so this trial may be unable to find anything"
VOID = "the trial is void"
NO_GAP = "there was no gap to close"


@dataclass(frozen=True)
class Decision:
    outcome: str
    reason: str = ""
    settled_by: str = ""
    times_subjects: int | None = None
    times_runs: int | None = None


def overall(outcomes: Sequence[str]) -> str:
    if RULED_OUT in outcomes:
        return RULED_OUT
    return HOLDS if set(outcomes) == {HOLDS} else OPEN
