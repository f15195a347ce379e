"""`fairtrial check`."""

from typing import Annotated

import typer

from fairtrial import params
from fairtrial.cli.init import outdated
from fairtrial.errors import UserError, counted


def check(
    params_only: Annotated[
        bool,
        typer.Option("--params-only", help="Read no data, and print only problems. Each stage does this."),
    ] = False,
) -> None:
    """List every problem of the params, data, weights and credentials, and show each cohort's data card."""
    from fairtrial.cli.project import read_project

    project = read_project(params.load())
    project.problems += [*project.missing_folders(), *project.linked_folders(), *outdated()]
    if not params_only:
        from fairtrial.cli.resources import check_resources

        check_resources(project)
    if problems := list(dict.fromkeys(project.problems)):
        raise UserError("\n  ".join([counted(len(problems), "problem"), *problems]))
    if not params_only:
        runs = sum(len(cells) * len(trial.train.seeds) for trial, cells in project.trials.values())
        print(f"No problem found: {len(project.cohorts)} cohorts, {len(project.trials)} trials, {runs} runs.")
