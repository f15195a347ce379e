"""Gather the verdicts of all trials on one page."""

from fairtrial import layout, params, stage
from fairtrial.reporting.summary import write_summary


def main() -> None:
    # The params name the trials: results/ may still hold those of another profile.
    trials = [(study, trial) for study in layout.STUDIES for trial in params.read(study, dict)]
    write_summary(params.read("profile", str), trials, layout.SUMMARY)
    print(f"Open {layout.SUMMARY / 'index.html'}")


if __name__ == "__main__":
    stage.run(main)
