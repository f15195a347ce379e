"""`fairtrial plan`."""

from typing import Annotated

import typer

from fairtrial.config import params
from fairtrial.pipeline.validation import read_project


def plan(
    runs: Annotated[bool, typer.Option("--runs", help="List each condition and arm, not only each trial.")] = False,
    measure: Annotated[bool, typer.Option(help="Time a training step of each model on this machine.")] = True,
    tflops: Annotated[
        float | None, typer.Option(min=0.001, help="Plan for another device, which sustains so many TFLOP/s.")
    ] = None,
) -> None:
    """Show what `dvc repro` would train, what is already stored, and roughly its time, memory and disk."""
    project = read_project(params.load())
    project.require_no_problems()
    from fairtrial.project.forecast import forecast

    print(forecast(project, measure=measure, each_arm=runs, tflops=tflops))
