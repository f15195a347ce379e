"""Train every run of one Fair-MoE trial."""

from fairtrial import stage
from fairtrial.studies.fairmoe.study import STUDY
from fairtrial.training.trial import train_trial


def main(trial: str) -> None:
    train_trial(STUDY, trial)


if __name__ == "__main__":
    stage.run(main)
