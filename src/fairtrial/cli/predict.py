"""`fairtrial predict`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.config.errors import UserError


def predict(
    model: Annotated[Path, typer.Argument(help="A .safetensors file from data/models, `site` or `combine`.")],
    images: Annotated[Path, typer.Argument(help="A manifest, a folder of images, or one image.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
    skip: Annotated[bool, typer.Option("--skip", help="Leave out missing and unreadable images.")] = False,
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
) -> None:
    """Score images with a saved model. A manifest's other columns are kept, so that `audit` can read the result."""
    if out.exists() and (not force or out.samefile(model) or (images.exists() and out.samefile(images))):
        raise UserError(f"{out} exists: choose another --out{'' if force else ', or pass --force'}")
    import numpy as np

    from fairtrial.cohorts.images.preparation import of_model
    from fairtrial.cohorts.new_images import TABLES, as_cohort, read_images
    from fairtrial.project.prediction import score
    from fairtrial.storage import store
    from fairtrial.storage.model_files import read_model
    from fairtrial.tables.names import FORMULA
    from fairtrial.tables.reading import read_table, reading_once

    card, weights = read_model(model)
    classes, is_table = card["classes"], images.suffix.lower() in TABLES
    with reading_once():
        headers = _headers(images, card.get("columns", {}), image, text, encoding) if is_table else {}
        columns = {role: column for role, column in headers.items() if role in ("image", "text")}
        source = read_images(images, skip=skip, encoding=encoding, columns=columns)
        given = read_table(images, [headers["image"]], encoding, []) if is_table else None
    with store.temporary() as scratch:
        cohort = as_cohort(source, classes, of_model(card), "test", scratch / "cohort", skip=skip)
        result = score(card, weights, cohort)

    table = cohort.cases[["case"]]
    if given is not None:
        used = ("image", headers.get("text", "text"), "case", "prediction")
        kept = [name for name in given if name not in used and not name.startswith("score")]
        table = table.join(given.loc[cohort.cases["origin"], kept].reset_index(drop=True))
    top = result.scores[:, 1] >= 0.5 if len(classes) == 2 else result.scores.argmax(1)
    table = table.assign(
        prediction=np.array(classes)[top.astype(int) if result.predictions is None else result.predictions]
    )
    table = table.apply(lambda cells: cells.str.replace(rf"^(?![-+][\d.,]*$){FORMULA}", r"'\1", regex=True))
    table = table.assign(**{f"score_{name}": result.scores[:, index] for index, name in enumerate(classes)})
    out.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(out, index=False, lineterminator="\n")
    if card.get("threshold") is not None:
        print(f"A case is called {classes[1]} from a score of {card['threshold']:.4g}, the model's own threshold.")
    flags = [
        word
        for role in ("label", "subject")
        if headers.get(role, role) != role
        for word in (f"--{role}", headers[role])
    ]
    flags += ["--positive", classes[1]] if len(classes) == 2 else []
    command = shlex.join(["fairtrial", "audit", str(out), *flags, "--out", "audit"])
    print(f"Wrote {len(table):,} rows. With a column of labels: {command}")


def _headers(
    table: Path, trained_with: dict[str, str | None], image: str | None, text: str | None, encoding: str | None
) -> dict[str, str]:
    """The column of each role: as it is given, or else as in the model's own table if this one has it too."""
    from fairtrial.tables.names import column_name
    from fairtrial.tables.reading import read_table

    given = {role: column_name(name) for role, name in (("image", image), ("text", text)) if name}
    known = {role: column_name(name) for role, name in trained_with.items() if name}
    for name in [given["image"]] if image else dict.fromkeys([known.get("image", "image"), "image"]):
        try:
            present = read_table(table, [name], encoding, []).columns
        except UserError as error:
            problem = error
            continue
        return {role: column for role, column in known.items() if column in present} | given | {"image": name}
    raise UserError(f"{problem}" + ("" if image else ". Name the column of files with --image"))
