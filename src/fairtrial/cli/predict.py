"""`fairtrial predict`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.config.errors import UserError


def predict(
    model: Annotated[Path, typer.Argument(help="A .safetensors file from data/models, `site` or `combine`.")],
    images: Annotated[Path, typer.Argument(help="A manifest, a folder of images, one image, or a file of features.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
    features: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The manifest's embeddings, for a model of given features.")
    ] = None,
    skip: Annotated[bool, typer.Option("--skip", help="Leave out missing and unreadable images or vectors.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    image: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The column of files; by default `image`, or the training table's."),
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of reports, for a model that reads them.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table's encoding, if it is not UTF-8.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A further column of the table to write. Repeat it.")
    ] = None,
) -> None:
    """Score images or features with a saved model. Labels, subjects and attributes are kept, for `audit` to read."""
    read = [file for file in (model, images, features) if file and file.exists()]
    if out.exists() and (not force or any(map(out.samefile, read))):
        raise UserError(f"{out} exists: choose another --out{'' if force else ', or pass --force'}")
    from fairtrial.cohorts.images.preparation import of_model
    from fairtrial.cohorts.new_images import as_cohort, is_table
    from fairtrial.project.predicted_findings import scored_table
    from fairtrial.project.prediction import new_cases, score
    from fairtrial.project.prediction_table import task_flags
    from fairtrial.reporting.frames import without_formulas
    from fairtrial.storage import store
    from fairtrial.storage.files import keep_out_of_git, whole_file
    from fairtrial.storage.model_files import read_model
    from fairtrial.tables.reading import reading_once

    card, weights = read_model(model)
    classes, named = card["classes"], {role: name for role, name in (("image", image), ("text", text)) if name}
    if keep and not is_table(images):
        raise UserError(f"--keep: {images} is no table, so it has no column '{keep[0]}'")
    with reading_once():
        source, given = new_cases(images, features, card, named, keep or [], skip=skip, encoding=encoding)
    keep_out_of_git(out)
    with store.temporary() as scratch:
        preparation = None if source.features else of_model(card)
        cohort = as_cohort(source, classes, preparation, "test", scratch / "cohort", skip=skip)
        result = score(card, weights, cohort)

    table, origin, flags = cohort.cases[["case"]], cohort.cases["origin"], []
    if given:
        copied = given.without_labels() if card.get("task") == "findings" else given
        table, flags = table.join(copied.kept(card).loc[origin].reset_index(drop=True)), copied.audit_flags(card)
    if source.unit != "image" or not cohort.cases["subject"].is_unique:
        subject = (given.roles if given else {}).get("subject", f"{source.unit}_id")
        table, flags = table.assign(**{subject: cohort.cases["subject"]}), [*flags, "--subject", subject]
    table = scored_table(table, origin, card, result, given, images)
    out.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(out) as draft:
        without_formulas(table).to_csv(draft, index=False, lineterminator="\n")
    if isinstance(card.get("threshold"), dict):
        each = ", ".join(f"{name} from {threshold:.4g}" for name, threshold in card["threshold"].items())
        print(f"Each case has a row for each finding, which is called at the model's own threshold: {each}.")
    elif card.get("threshold") is not None:
        print(f"A case is called {classes[1]} from a score of {card['threshold']:.4g}, the model's own threshold.")
    command = shlex.join(["fairtrial", "audit", str(out), *flags, *task_flags(card), "--out", "audit"])
    print(f"Wrote {len(table):,} rows. With a column of labels: {command}")
