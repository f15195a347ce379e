"""`fairtrial new`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

FLAGS = {"positive": "--positive", "blank_labels": "--blank", "unreadable_images: skip": "--skip"}


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **limits)


def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the project.")],
    table: Annotated[Path, _option("FILE", "A row per image: CSV, TSV, xlsx or Parquet. Images are in its folder.")],
    image: Annotated[str, _option("COL", "The column of file names or paths.")],
    label: Annotated[str, _option("COL", "The column of classes.")],
    positive: Annotated[
        str | None, _option("CLASS", "The finding. With more than two classes: it against the rest.")
    ] = None,
    subject: Annotated[str | None, _option("COL", "The column of patient ids.")] = None,
    group: Annotated[
        list[str] | None, _option("COL", "A column such as sex or age, whose groups are compared.")
    ] = None,
    model: Annotated[
        list[str] | None,
        _option(
            "NAME", "A timm or Hugging Face model, or open_clip:NAME:TAG. The first is compared with each other one."
        ),
    ] = None,
    image_size: Annotated[
        int, _option("PX", "The side of the images that the models read. Default: 224.", min=16, max=2048)
    ] = 224,
    folds: Annotated[
        int | None,
        _option("K", "Cross-validate; 0 for one fixed split. Default: 5 under 5,000 subjects.", min=0, max=20),
    ] = None,
    blank: Annotated[str | None, _option("RULE", "What a blank label is: negative, or skip.")] = None,
    uncertain: Annotated[
        str | None, _option("RULE", "What the label -1 is: positive, negative, skip or class.")
    ] = None,
    skip: Annotated[bool, typer.Option("--skip", help="Leave out unreadable images.")] = False,
    encoding: Annotated[str | None, _option("NAME", "The table's encoding, if it is not UTF-8.")] = None,
) -> None:
    """Turn a table and a folder of images into a project that `dvc repro` runs."""
    from fairtrial.cohorts.options import with_flags
    from fairtrial.project.creation import create
    from fairtrial.project.survey import Headers
    from fairtrial.tables.reading import reading_once

    given = {"blank_labels": blank, "uncertain_labels": uncertain, "encoding": encoding}
    given["unreadable_images"] = "skip" if skip else None
    headers = Headers(image, label, subject, group or [], {key: value for key, value in given.items() if value})
    with with_flags(FLAGS), reading_once():
        for text in create(folder, table, headers, positive, model or [], image_size, folds):
            print(text, flush=True)
    print(f"Review the claims in {folder / 'params.yaml'}. Then run:\n\n  cd {shlex.quote(str(folder))} && dvc repro")
