"""Gather the verdicts of all trials on one page."""

from fairtrial.config import layout, params
from fairtrial.evaluation.protocol import ResolvedSpanningClaim, TrialStanding
from fairtrial.reporting.names import Names
from fairtrial.reporting.summary import summarise


def main() -> None:
    trials = params.resolved("summary", "", "trials", list[tuple[str, str, str]])
    standings = params.resolved("summary", "", "standings", dict[str, TrialStanding])
    spanning = params.resolved("summary", "", "claims", dict[str, ResolvedSpanningClaim])
    names = params.resolved("summary", "", "names", dict[str, Names])
    summarise(params.resolved("summary", "", "profile", str), trials, layout.SUMMARY, standings, spanning, names)
    print(f"Open {layout.SUMMARY / 'index.html'}")
