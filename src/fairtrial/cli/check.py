"""`fairtrial check`."""

from typing import Annotated

import typer

from fairtrial import params
from fairtrial.errors import UserError


def check(quiet: Annotated[bool, typer.Option("--quiet", help="Print nothing if all is well.")] = False) -> None:
    """List every problem in params.yaml. Each stage runs this first."""
    from fairtrial.cli.project import read_project

    project = read_project(params.load())
    if problems := [*project.problems, *project.missing_folders()]:
        raise UserError("\n  ".join([f"{len(problems)} problem{'s' * (len(problems) > 1)} in params.yaml", *problems]))
    if not quiet:
        runs = sum(len(cells) * len(trial.train.seeds) for trial, cells in project.trials.values())
        print(f"params.yaml is valid: {len(project.cohorts)} cohorts, {len(project.trials)} trials, {runs} runs")
