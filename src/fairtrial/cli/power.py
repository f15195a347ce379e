"""`fairtrial power`."""

from collections.abc import Iterator
from math import isinf, isnan
from typing import Annotated, Any

import typer

from fairtrial.config import params
from fairtrial.config.errors import UserError
from fairtrial.pipeline.validation import read_project


def power(
    auc: Annotated[float, typer.Option(min=0.5, max=0.99, help="The AUC that the models are assumed to reach.")] = 0.8,
    counts: Annotated[
        bool, typer.Option("--counts", help="Use the counts alone, even where a trial has results.")
    ] = False,
) -> None:
    """Say what each claim could detect with this cohort and these runs, and what its margin would need."""
    project = read_project(params.load())
    project.require_no_problems()
    from fairtrial.project.power import power_of_trials, title
    from fairtrial.reporting import units

    for trial, forecast in power_of_trials(project, auc, use_results=not counts):
        print(f"\n{trial}")
        if isinstance(forecast, UserError):
            print(f"  {forecast}")
            continue
        for row in forecast.itertuples():
            lines = [units.worded(line, row.unit) for line in _lines(row)]
            print(f"  {row.claim}: {title(row)}", *lines, sep="\n    ")
        for caveat in units.recurrence(forecast.unit.iloc[0]):
            print(f"  {caveat}")
    print("\nA detectable difference, as the margin, decides the claim four times in five.")


def _lines(row: Any) -> Iterator[str]:
    if isnan(row.half_width):
        yield f"It cannot be decided: {row.reason}."
        return
    yield (
        f"With {row.subjects:,} test subjects and {row.runs} runs: half-width {row.half_width:.3f}, "
        f"detectable {row.detectable:.3f} (from {row.basis})."
    )
    if isnan(row.margin) and not isnan(row.margin_share):
        least, share = row.detectable / row.margin_share, f"{row.margin_share:.0%}"
        yield f"That is enough if the control's gap is {least:.3f} or more, as the margin is {share} of it."
    elif isnan(row.margin):
        yield "It has no margin."
    elif row.detectable <= row.margin:
        yield f"That is enough for its margin of {row.margin:.3g}."
    else:
        ways = [(row.subjects_needed, "test subjects"), (row.runs_needed, "runs")]
        enough = [f"{count:,.0f} {what}" for count, what in ways if not isinf(count)]
        times = (row.detectable / row.margin) ** 2
        both = f"{row.subjects * times:,.0f} test subjects and {row.runs * times:,.0f} runs"
        futile = "".join(f" No number of {what} alone will do." for count, what in ways if isinf(count))
        yield f"Its margin of {row.margin:.3g} needs about {' or '.join(enough) or both}.{futile}"
