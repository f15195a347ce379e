"""`fairtrial audit`: judge anyone's predictions."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fairtrial.config.errors import UserError


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def _column(role: str, text: str) -> Any:
    return _option("COL", f"The column of {text}, if it is not called '{role}'.", f"--{role}")


def audit(
    table: Annotated[
        list[Path],
        typer.Argument(help="Predictions, a row per case and run: CSV, TSV, xlsx or Parquet. Or a file for each arm."),
    ],
    out: Annotated[Path, _option("DIR", "Where to write the tables and report.html.")],
    group: Annotated[
        list[str] | None, _option("COL", "An attribute, or 'sex x age'. Default: the other columns that hold groups.")
    ] = None,
    compare: Annotated[list[str] | None, _option("ARM:CONTROL", "Two arms to compare.")] = None,
    metric: Annotated[
        list[str] | None, _option("NAME", "A claimed metric, as NAME[:ATTRIBUTE[:GROUP]]. Default: auc.")
    ] = None,
    margin: Annotated[float | None, _option("X", "The smallest difference that matters.")] = None,
    bins: Annotated[list[str] | None, _option("COL:CUTS", "Cut points of a numeric attribute, as age:40,60.")] = None,
    contrast: Annotated[list[str] | None, _option("COL:A:B", "Two groups whose signed difference is reported.")] = None,
    posthoc: Annotated[list[str] | None, _option("ARM", "Add this arm under thresholds fitted on val rows.")] = None,
    resamples: Annotated[int, _option("N", "Resamples of the subjects. Default: 2000.")] = 2000,
    positive: Annotated[
        list[str] | None, _option("CLASS", "The class that 'score' is the probability of. Several count together.")
    ] = None,
    label: Annotated[str | None, _column("label", "true classes")] = None,
    score: Annotated[
        list[str] | None,
        _option("COL", "The positive class's probability, if it is not 'score'. Repeat it for a column of each arm."),
    ] = None,
    prediction: Annotated[str | None, _column("prediction", "predicted classes")] = None,
    case: Annotated[str | None, _column("case", "image ids")] = None,
    subject: Annotated[
        str | None, _option("COL", "The column of patient ids. Default: the best id at hand.", "--subject")
    ] = None,
    arm: Annotated[str | None, _column("arm", "method names")] = None,
    seed: Annotated[str | None, _column("seed", "training seeds")] = None,
    condition: Annotated[str | None, _column("condition", "settings that all arms share")] = None,
    split: Annotated[str | None, _column("split", "test or val")] = None,
    fold: Annotated[str | None, _column("fold", "folds of a cross-validation")] = None,
    expect: Annotated[
        str | None,
        _option("WHAT", "better (the default), no_worse or equivalent. Without --compare: of each arm alone."),
    ] = None,
    target: Annotated[float | None, _option("X", "What an arm alone is set against; 0 for a gap or contrast.")] = None,
    operating_point: Annotated[
        list[str] | None, _option("METRIC:X", "For --posthoc arms: a sensitivity or specificity to meet on val rows.")
    ] = None,
    labels: Annotated[Path | None, _option("FILE", "A table with each case's label and attributes.")] = None,
    subset: Annotated[bool, _flag("--subset", "Leave out the labelled cases that have no prediction.")] = False,
    logits: Annotated[bool, _flag("--logits", "The scores are logits.")] = False,
    percent: Annotated[bool, _flag("--percent", "The scores are percentages.")] = False,
    class_score: Annotated[list[str] | None, _option("CLASS:COL", "The column of a class's scores.")] = None,
    worse_than_chance: Annotated[
        bool, _flag("--worse-than-chance", "Scores that look reversed are meant as they are.")
    ] = False,
    codes: Annotated[list[str] | None, _option("COL", "A numeric attribute of which each number is a group.")] = None,
    blank: Annotated[str, _option("RULE", "What a blank or unknown label is: negative, skip, or a class.")] = "error",
    uncertain: Annotated[str, _option("RULE", "What the label -1 is: positive, negative or skip.")] = "class",
    encoding: Annotated[str | None, _option("NAME", "The tables' encoding, if it is not UTF-8.")] = None,
) -> None:
    """Judge a table of predictions: estimates by group, comparisons with verdicts, and a report."""
    from fairtrial.evaluation import audit as auditing
    from fairtrial.evaluation.inputs.predictions import ROLES
    from fairtrial.evaluation.rows import warnings_of
    from fairtrial.reporting.audit import require_own_files, write_audit

    require_own_files(out)
    tables, scores = table, score or []
    named = zip(
        ROLES,
        (label, scores[0] if len(scores) == 1 else None, prediction, case, subject, arm, seed, condition, split, fold),
        strict=True,
    )
    result = auditing.audit(
        tables,
        groups=group or (),
        compare=compare or (),
        metrics=metric or (),
        margin=margin,
        bins=_by_column(bins, ",", "--bins age:40,60"),
        contrasts=_by_column(contrast, ":", "--contrast sex:female:male"),
        posthoc=posthoc or (),
        resamples=resamples,
        columns={role: column for role, column in named if column is not None},
        positive=positive,
        expect=expect,
        scores=scores if len(scores) > 1 else (),
        labels=labels,
        subset=subset,
        logits=logits,
        percent=percent,
        class_scores={
            name: values[0] for name, values in _by_column(class_score, "\n", "--class-score cat:p0").items()
        },
        worse_than_chance=worse_than_chance,
        codes=codes or (),
        blank=blank,
        uncertain=uncertain,
        encoding=encoding,
        target=target,
        operating_point={
            name: values[0]
            for name, values in _by_column(operating_point, "\n", "--operating-point sensitivity:0.9").items()
        },
    )
    notes = write_audit(result, f"Audit of {', '.join(one.name for one in tables)}", out)

    for notice in (*result.notices, *notes):
        print(f"note: {notice}", file=sys.stderr)
    rows = [*result.estimates.itertuples(), *result.claims.itertuples()]
    for warning in dict.fromkeys(warning for row in rows for warning in warnings_of(row)):
        print(f"warning: {warning}", file=sys.stderr)
    for claim in result.claims.itertuples():
        # A verdict answers "is it better?", and would mislead as the heading of any other claim.
        print(f"{claim.verdict if expect in (None, 'better') else claim.outcome}: {claim.statement}")
        print(f"  outcome: {claim.outcome}" + (f", as {claim.reason}" if claim.reason else ""))
        for row in result.comparisons[result.comparisons.claim == claim.claim].itertuples():
            what = " ".join(filter(None, (row.condition, row.metric, row.attribute, row.group)))
            effect = f"{row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f}), Holm p = {row.p_holm:.2g}"
            print(f"  {what}: {row.verdict}, {row.note if row.verdict == 'undefined' else effect}")
    print(f"Wrote {out / 'report.html'}")


def _by_column(options: list[str] | None, separator: str, example: str) -> dict[str, Any]:
    found: dict[str, list[str]] = {}
    for option in options or ():
        column, _, values = option.partition(":")
        if not column or not values or column in found:
            raise UserError(f"cannot read '{option}': give each name once, as in {example}")
        found[column] = values.split(separator)
    return found
