"""Train every run of one FedMME trial."""

from fairtrial import layout, params, stage
from fairtrial.studies.fedmme.study import study
from fairtrial.text.files import Vectors
from fairtrial.training.trial import train_trial


def main(trial: str) -> None:
    folder = layout.VECTORS / params.read(f"fedmme.{trial}.cohort", str)
    train_trial(study({path.stem: Vectors.read(path) for path in folder.glob("*.safetensors")}), trial)


if __name__ == "__main__":
    stage.run(main)
