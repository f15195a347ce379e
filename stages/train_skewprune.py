"""Train every run of one SkewPrune trial."""

from fairtrial import stage
from fairtrial.studies.skewprune.study import STUDY
from fairtrial.training.trial import train_trial


def main(trial: str) -> None:
    train_trial(STUDY, trial)


if __name__ == "__main__":
    stage.run(main)
