"""Gather the verdicts of all trials on one page."""

from fairtrial.config import layout, params
from fairtrial.reporting.summary import summarise


def main() -> None:
    trials = params.resolved("summary", "", "trials", list[tuple[str, str, str]])
    summarise(params.resolved("summary", "", "profile", str), trials, layout.SUMMARY)
    print(f"Open {layout.SUMMARY / 'index.html'}")
