"""`fairtrial plan`."""

from typing import Annotated

import typer

from fairtrial import params
from fairtrial.errors import UserError


def plan(
    runs: Annotated[bool, typer.Option("--runs", help="List each condition and arm, not only each trial.")] = False,
    measure: Annotated[bool, typer.Option(help="Time a training step of each model on this machine.")] = True,
) -> None:
    """Show what `dvc repro` would train, what is already stored, and roughly the time and disk that it needs."""
    from fairtrial.cli.project import read_project

    project = read_project(params.load())
    if project.problems:
        raise UserError("\n".join(project.problems))
    from fairtrial.cli.forecast import forecast

    print(forecast(project, measure=measure, each_arm=runs))
