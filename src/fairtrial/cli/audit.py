"""`fairtrial audit`: judge anyone's predictions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fairtrial.config import params
from fairtrial.config.errors import UserError, joined
from fairtrial.config.settings import parse
from fairtrial.evaluation.settings import TOLERANCE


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
        list[str] | None, _option("NAME", "A claimed metric, as NAME[:ATTRIBUTE[:GROUP]]. Default: auc, qwk or mean.")
    ] = None,
    margin: Annotated[
        str | None, _option("X", "The smallest difference that matters, or a share of the control's gap, as 25%.")
    ] = None,
    bins: Annotated[list[str] | None, _option("COL:CUTS", "Cut points of a numeric attribute, as age:40,60.")] = None,
    contrast: Annotated[list[str] | None, _option("COL:A:B", "Two groups whose signed difference is reported.")] = None,
    posthoc: Annotated[list[str] | None, _option("ARM", "Add this arm under thresholds fitted on val rows.")] = None,
    resamples: Annotated[int, _option("N", "Resamples of the subjects. Default: 2000.")] = 2000,
    positive: Annotated[
        list[str] | None,
        _option("CLASS", "The class that 'score' is the probability of. Several count together. Or a finding."),
    ] = None,
    label: Annotated[
        list[str] | None,
        _option(
            "COL", "The column of true classes, if it is not 'label'. With --findings, repeat it for each finding."
        ),
    ] = None,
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
    split: Annotated[
        str | None, _option("COL", "The column of test or val, if it is not 'split'; or none.", "--split")
    ] = None,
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
    cluster: Annotated[str | None, _option("COL", "Such as the site. Claims are then about new ones.")] = None,
    adjust: Annotated[list[str] | None, _option("COL", "Standardise contrasts over this column's groups.")] = None,
    prevalence: Annotated[float | None, _option("P", "The prevalence at which ppv and npv are given.")] = None,
    risk: Annotated[float | None, _option("P", "The risk threshold of net_benefit.")] = None,
    tolerance: Annotated[float, _option("X", "The loss of performance that a smaller gap may cost.")] = TOLERANCE,
    findings: Annotated[bool, _flag("--findings", "A case can have several findings, each with its score.")] = False,
    finding_column: Annotated[
        str | None, _option("COL", "With a row for each finding, the column of its name, if it is not 'finding'.")
    ] = None,
    finding: Annotated[
        list[str] | None, _option("NAME", "Claim this finding, cut or value, or all. Default: the whole task.")
    ] = None,
    ordinal: Annotated[bool, _flag("--ordinal", "The classes are ordered grades.")] = False,
    grades: Annotated[str | None, _option("A,B,C", "The grades, lowest first, if no numbers order them.")] = None,
    cut: Annotated[list[str] | None, _option("GRADE", "Also judge the finding 'this grade or more'.")] = None,
    value: Annotated[list[str] | None, _option("COL", "A number for each case, such as Dice, to judge.")] = None,
    lower_is_better: Annotated[
        bool | None, _flag("--lower-is-better/--higher-is-better", "Of --value. Default: as its name shows, or higher.")
    ] = None,
    per_subject: Annotated[str | None, _option("HOW", "Score subjects, by the mean or max of their images.")] = None,
    title: Annotated[str | None, _option("TEXT", "Of the report. Default: from the tables' names.")] = None,
    names: Annotated[Path | None, _option("FILE", "YAML with display names for arms, groups and findings.")] = None,
) -> None:
    """Judge a table of predictions: estimates by group, comparisons with verdicts, and a report."""
    from fairtrial.cli.audit_output import print_audit
    from fairtrial.evaluation import audit as auditing
    from fairtrial.evaluation.inputs.runs import ROLES
    from fairtrial.reporting.audit import AuditedTable, require_own_files, write_audit
    from fairtrial.reporting.names import Names

    require_own_files(out)
    shown = parse(Names, params.load(names) if names else {}, str(names))
    tables, scores, truths = table, score or [], label or []
    if len(truths) > 1 and not findings:
        raise UserError(f"--label is given {len(truths)} times, but takes one value unless you pass --findings")
    outputs = [given[0] if len(given) == 1 else None for given in (truths, scores)]
    named = zip(
        (*ROLES, "finding"),
        (*outputs, prediction, case, subject, arm, seed, condition, split, fold, finding_column),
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
        cluster=cluster,
        adjust=adjust or (),
        prevalence=prevalence,
        risk=risk,
        tolerance=tolerance,
        findings=truths if len(truths) > 1 else findings,
        claimed_findings=finding or (),
        ordinal=[grade.strip() for grade in grades.split(",")] if grades else ordinal,
        cuts=cut or (),
        values=value or (),
        lower_is_better=lower_is_better,
        per_subject=per_subject,
        target=target,
        operating_point={
            name: values[0]
            for name, values in _by_column(operating_point, "\n", "--operating-point sensitivity:0.9").items()
        },
    )
    audited = AuditedTable(result, title or _title(tables), shown)
    print_audit(audited, write_audit(audited, out))
    print(f"Wrote {out / 'report.html'}")


def _title(tables: list[Path]) -> str:
    files = list(dict.fromkeys(table.name for table in tables))
    if len(tables) > 3 or len(files) < len(tables):
        return f"Audit of {len(tables)} tables"
    return f"Audit of {joined(files)}"


def _by_column(options: list[str] | None, separator: str, example: str) -> dict[str, Any]:
    found: dict[str, list[str]] = {}
    for option in options or ():
        column, _, values = option.partition(":")
        if not column or not values or column in found:
            raise UserError(f"cannot read '{option}': give each name once, as in {example}")
        found[column] = values.split(separator)
    return found
