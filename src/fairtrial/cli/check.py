"""`fairtrial check`."""

from typing import Annotated

import typer

from fairtrial.pipeline.image_folders import unwatched_images
from fairtrial.pipeline.template import require_posix
from fairtrial.pipeline.validation import open_project


def check(
    params_only: Annotated[
        bool,
        typer.Option("--params-only", help="Read no data, and print only problems. `dvc repro` begins with this."),
    ] = False,
    sheets: Annotated[
        bool, typer.Option("--sheets", help="Write a contact sheet of each cohort to data/sheets.")
    ] = False,
) -> None:
    """List every problem of the params, data, weights and credentials, and show each cohort's data card."""
    require_posix()
    project = open_project()
    project.problems += unwatched_images(project)
    if params_only:
        project.require_no_problems()
        return
    from fairtrial.project.resources import inspect_resources
    from fairtrial.project.unseen_edits import look_for_unseen_edits

    for text in inspect_resources(project, sheets=sheets):
        print(text, flush=True)
    look_for_unseen_edits(project)
    project.require_no_problems()
    runs = sum(len(arms) * trial.train.runs_per_arm for trial, arms in project.trials.values())
    print(f"No problem found: {len(project.cohorts)} cohorts, {len(project.trials)} trials, {runs} runs.")
