"""`fairtrial retrain`."""

from typing import Annotated

import typer


def retrain(
    trial: Annotated[str, typer.Argument(help="STUDY/TRIAL, such as classifier/main.")],
    arms: Annotated[list[str] | None, typer.Argument(help="Default: all of the trial's.")] = None,
) -> None:
    """Train arms again, whatever the store holds, and bring the trial's verdicts and pages up to date."""
    from fairtrial.project.retraining import train_again

    train_again(trial, arms or [])
