"""`fairtrial new`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from fairtrial.config.errors import UserError

FLAGS = {
    "positive": "--positive",
    "images": "--images",
    "blank_labels": "--blank",
    "uncertain_labels": "--uncertain",
    "unreadable_images: skip": "--skip",
    "missing_images: skip": "--skip",
    "columns.image": "--image",
    "folds: 0": "--folds 0",
    "findings": "--findings",
    "findings: [A, B]": "a repeated --label",
    "min_subjects": "--min-subjects",
    "ordinal": "--ordinal",
    "ordinal: [LOWEST, ..., HIGHEST]": "--grades LOWEST,...,HIGHEST",
    "uncertain_labels: skip": "--uncertain skip",
    "cut": "--cut",
    "repeated_images: findings": "--positive, and one row with a list such as A|B",
}


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **limits)


def _task(
    findings: bool, min_subjects: int | None, ordinal: bool, grades: str | None, cuts: list[str]
) -> dict[str, Any]:
    """The cohort's keys that say what its labels are. Only grades have an order or a cut, so those imply them."""
    order = [grade.strip() for grade in grades.split(",")] if grades else ordinal or bool(cuts)
    if findings and order:
        raise UserError("--findings, or a repeated --label, does not go with grades: each finding is a yes or a no")
    if min_subjects and not findings:
        raise UserError("--min-subjects is for --findings")
    keys = {"findings": findings, "min_subjects": min_subjects, "ordinal": order, "cut": cuts}
    return {key: value for key, value in keys.items() if value}


def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the project.")],
    *,
    table: Annotated[Path, _option("FILE", "A row per image or case: CSV, TSV, xlsx or Parquet.")],
    image: Annotated[
        str | None, _option("COL", "The column of file names or paths. With --features, that of the cases' ids.")
    ] = None,
    label: Annotated[list[str], _option("COL", "The column of classes. With --findings, of lists, or one for each.")],
    features: Annotated[
        list[Path] | None,
        _option(
            "FILE", "Embeddings in place of images: .npy in the table's order, or Parquet with ids. Each is an arm."
        ),
    ] = None,
    positive: Annotated[
        list[str] | None,
        _option(
            "CLASS", "The finding, against the rest. If repeated, those classes together. It also picks --findings."
        ),
    ] = None,
    findings: Annotated[
        bool, typer.Option("--findings", help="A case can have several findings. One model learns them all.")
    ] = False,
    min_subjects: Annotated[
        int | None, _option("N", "A finding is left out unless so many subjects have it. Default: 20.", min=1)
    ] = None,
    ordinal: Annotated[bool, typer.Option("--ordinal", help="The classes are ordered grades.")] = False,
    grades: Annotated[str | None, _option("A,B,C", "The grades, lowest first, if no numbers order them.")] = None,
    cut: Annotated[list[str] | None, _option("GRADE", "Also judge the finding 'this grade or more'.")] = None,
    images: Annotated[
        Path | None, _option("DIR", "Where the images are, if not beside the table. DIR/* is every folder within it.")
    ] = None,
    subject: Annotated[
        str | None, _option("COL", "The column or DICOM tag of patient ids, or none. Default: the best id at hand.")
    ] = None,
    group: Annotated[
        list[str] | None, _option("COL", "A column such as sex or age, whose groups are compared.")
    ] = None,
    model: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "A timm or Hugging Face model, hf-hub:OWNER/NAME or open_clip:NAME:TAG. The first is set against the rest.",
        ),
    ] = None,
    image_size: Annotated[
        int | None,
        _option(
            "PX", "The images' side. Default: each model's own, up to 224 on a CPU and 518 on a GPU.", min=16, max=2048
        ),
    ] = None,
    fit: Annotated[
        str | None, _option("RULE", "How an image becomes square: pad, crop or stretch. Default: pad.")
    ] = None,
    folds: Annotated[
        int | None,
        _option("K", "Cross-validate; 0 for one fixed split. Default: 5, unless the table has a split.", min=0, max=20),
    ] = None,
    blank: Annotated[str | None, _option("RULE", "What a blank or unknown label is: negative, skip or class.")] = None,
    uncertain: Annotated[
        str | None, _option("RULE", "What the label -1 is: positive, negative, skip or class.")
    ] = None,
    skip: Annotated[
        bool, typer.Option("--skip", help="Leave out unreadable images, or vectors that are missing or not finite.")
    ] = False,
    encoding: Annotated[str | None, _option("NAME", "The table's encoding, if it is not UTF-8.")] = None,
) -> None:
    """Turn a table and its images, or their features, into a project that `dvc repro` runs."""
    if not image and not features:
        raise UserError("name the column of image files with --image, or give embeddings with --features")
    of_images = {"--images": images, "--model": model, "--image-size": image_size, "--fit": fit}
    if features and (flags := [flag for flag, value in of_images.items() if value]):
        raise UserError(f"{flags[0]} is for images, and --features takes their place: leave one of the two out")
    task = _task(findings or len(label) > 1, min_subjects, ordinal, grades, cut or [])
    if positive and "ordinal" in task:
        raise UserError("--positive would merge the grades into two classes. With ordered grades, use --cut")
    from fairtrial.cohorts.options import with_flags
    from fairtrial.project.creation import create
    from fairtrial.project.starter import named_files
    from fairtrial.project.survey import Headers
    from fairtrial.tables.reading import reading_once

    given = {"blank_labels": blank, "uncertain_labels": uncertain, "encoding": encoding, "fit": fit}
    given["unreadable_images"] = "skip" if skip else None
    given["missing_images"] = "skip" if skip and features else None
    rules = {key: value for key, value in given.items() if value} | task
    headers = Headers(image, label, subject, group or [], rules, images, named_files(features or []))
    with with_flags(FLAGS), reading_once():
        for text in create(folder, table, headers, positive or [], model or [], image_size, folds):
            print(text, flush=True)
    print(f"Review the claims in {folder / 'params.yaml'}. Then run:\n\n  cd {shlex.quote(str(folder))} && dvc repro")
