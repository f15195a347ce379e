"""`fairtrial errors`."""

from typing import Annotated

import typer

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.pipeline.validation import open_project
from fairtrial.studies import registry


def errors(
    trial: Annotated[
        str | None, typer.Argument(help="STUDY/TRIAL, such as classifier/main. Default: the first.")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="Whose errors to show. Default: the first arm's.")] = None,
    condition: Annotated[str | None, typer.Option(help="Default: the first.")] = None,
    finding: Annotated[str | None, typer.Option(help="One finding, or a cut such as '>=2'. Default: all.")] = None,
    count: Annotated[int, typer.Option(min=1, help="Images for each class of each group.")] = 8,
) -> None:
    """Write a local page of each group's most confident errors, to spot a shortcut or a wrong label."""
    import pandas as pd

    from fairtrial.cohorts.cohort import Cohort
    from fairtrial.reporting.mistakes import chosen_rows, commonest_reports, unit_maps, write_errors
    from fairtrial.training.targets import target_of

    project = open_project()
    known = {f"{study}/{name}": getattr(project.sections, study)[name]["cohort"] for study, name in project.trials}
    trial = trial or next(iter(known), "")
    if trial not in known:
        raise UserError(f"the params have no trial '{trial}' ({suggest(trial, known)})")
    predictions, cohort = layout.RUNS / trial / "predictions.parquet", layout.COHORTS / known[trial]
    if not predictions.exists() or not cohort.exists():
        raise UserError(f"{trial} has no predictions or no images here: run `dvc repro` or `dvc pull` first")
    if (cases := Cohort.read(cohort)).features:
        raise UserError(f"{trial} has given features and no images to show. Each case's scores are in {predictions}")
    rows = chosen_rows(pd.read_parquet(predictions), arm, condition, finding)
    names = [name for name in (*trial.split("/"), rows["condition"].iloc[0], rows["arm"].iloc[0]) if name]
    path = layout.SHEETS / f"errors-{'-'.join(names)}.html"
    further = [*unit_maps(pd.read_parquet(predictions.with_name("mechanism.parquet")), rows.iloc[0])]
    if registry.arm_class(trial.partition("/")[0]).READS_TEXT:
        further += commonest_reports(layout.REPORTS / known[trial])
    target = target_of(cases.card)
    binaries = dict(zip(target.binaries, target.binary_labels(cases.labels).T, strict=True))
    write_errors(cases, binaries, rows, count, ", ".join(names), path, further)
    print(f"Wrote {path}. It holds patients' images, and neither git nor DVC takes it.")
