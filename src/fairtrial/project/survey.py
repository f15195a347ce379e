"""From a user's table and the names of its columns to a cohort's settings, for `fairtrial new`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial.cohorts import archives, findings, grades
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.readers import manifest
from fairtrial.cohorts.readers.image_search import split_columns
from fairtrial.cohorts.readers.manifest_columns import AbsentTag
from fairtrial.cohorts.settings import Manifest
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError, listed
from fairtrial.config.settings import parse, suggest
from fairtrial.project.given_features import id_column
from fairtrial.tables.bins import bin_names, middle_cut
from fairtrial.tables.ids import Unit, id_columns, unit_of
from fairtrial.tables.labels import NEGATIVE, UNKNOWN_LABELS, has_uncertain
from fairtrial.tables.names import bin_in_words, column_name, fold
from fairtrial.tables.numbers import is_measurement, kind_of_numbers
from fairtrial.tables.reading import read_table

TAGS = {"sex": "PatientSex", "age": "PatientAge", "view": "ViewPosition", "manufacturer": "Manufacturer"}
NO_FINDING = {"no finding", "no findings", "normal", "healthy", "none", *NEGATIVE}
FEW_SLIPS = 2  # so many images may have rows with different labels by mistake


@dataclass(frozen=True)
class Headers:
    image: str | None  # with features, the column of case ids, which need not be named
    label: str | list[str]  # several columns are a finding each
    subject: str | None
    groups: list[str]
    rules: dict[str, Any] = field(default_factory=dict)  # further keys of the manifest, such as `encoding`
    images: Path | None = None  # their folder
    features: dict[str, Path] = field(default_factory=dict)  # in place of images, by name

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label


@dataclass
class Survey:
    settings: dict[str, Any]  # the cohort's entry in the params, but for its data set and image size
    cases: pd.DataFrame  # those that have an image; a binned attribute is still a number
    classes: list[str]
    unit: Unit
    choices: list[str] = field(default_factory=list)  # what was decided for the user, in sentences
    task: str = "classes"
    cuts: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)  # as the table spells them

    def header(self, column: str) -> str:
        return self.headers.get(column, column)

    @property
    def attributes(self) -> list[str]:
        return [*self.settings.get("attributes", []), *self.settings.get("bins", {})]

    def groups(self, attribute: str) -> list[str]:
        if cuts := self.settings.get("bins", {}).get(attribute):
            return [bin_in_words(name) for name in bin_names(cuts)]
        return sorted(set(self.cases[attribute]) - {""})


def survey(path: Path, headers: Headers, positive: list[str], *, with_folds: bool = False) -> Survey:
    """`with_folds` says that the user has asked for them."""
    required = [name for name in (headers.image, *headers.labels) if name]
    spelt: dict[str, str] = {}
    table, choices = read_table(path, required, headers.rules.get("encoding"), [], spelt), []
    groups = list(dict.fromkeys(map(column_name, headers.groups)))
    tags = {name: TAGS[name] for name in groups if name not in table and name in TAGS and not headers.features}
    if absent := [name for name in groups if name not in table and name not in tags]:
        raise UserError(f"{path}: no column '{absent[0]}' ({suggest(absent[0], table.columns[:30])})")
    choices += [
        f"The table has no column {name}, so it is read from the DICOM tag {tag}." for name, tag in tags.items()
    ]
    image, labels = _ids(path, table, headers, choices), list(map(column_name, headers.labels))
    columns: dict[str, Any] = {"image": image} | ({} if labels[1:] else {"label": labels[0]})
    roles = [("image", image), *(("label", name) for name in labels), ("subject", column_name(headers.subject or ""))]
    for role, column in roles:
        if column in groups:
            raise UserError(f"{column} is the {role}, so it cannot be a --group too")
    taken = labels if headers.features else [image, *labels]  # a case's id may well be its patient's
    spare = table.drop(columns=list({*taken, *groups} - set(tags)))
    subject, subject_keys = _subject(path, table, spare, headers.subject, choices)
    measured = [name for name in groups if (name == "age" if name in tags else is_measurement(table[name]))]
    settings: dict[str, Any] = {
        "reader": "manifest",
        "file": path.name,
        **({"images": _images(headers.images, path.parent)} if headers.images else {}),
        **(
            {"features": {name: file.as_posix() for name, file in headers.features.items()}} if headers.features else {}
        ),
        "columns": columns | subject | {"split": _split(spare, choices, with_folds=with_folds)},
        **subject_keys,
        **({"positive": positive if len(positive) > 1 else positive[0]} if positive else {}),
        **({"attributes": kinds} if (kinds := [name for name in groups if name not in measured]) else {}),
        **({"bins": {name: [0] for name in measured}} if measured else {}),
        **({"dicom_tags": tags} if tags else {}),
        **headers.rules,
        **({"findings": headers.labels} if labels[1:] else {}),
        **({} if headers.features else {"missing_images": "skip"}),
        "repeated_images": "merge",
    }
    one, has_findings = "A case" if headers.features else "An image", bool(settings.get("findings"))
    if labels[1:]:
        choices.append(f"Each of the {len(labels)} columns of labels is a finding, and one model learns them all.")
    elif has_findings and "finding" in table and "finding" not in (*labels, image):
        settings["columns"]["finding"] = "finding"
        choices.append(f"The column finding names each row's finding, and {labels[0]} says whether it is there.")
    elif (positive or has_findings) and image and _has_a_row_per_finding(table, columns):
        settings["repeated_images"] = "findings"
        choices.append(f"{one} has a row for each of its findings, so it is positive if any of its rows is.")
    is_settled = has_findings or "uncertain_labels" in headers.rules  # an uncertain finding is masked
    if not is_settled and has_uncertain(set(table[labels[0]].map(fold)) - UNKNOWN_LABELS):
        raise UserError(
            f"{headers.labels[0]} holds -1: say with --uncertain whether it is positive, negative, skip or a class"
        )
    parsed = parse(Manifest, settings | {"dataset": "own"}, "the table's settings")
    try:
        source = _read(path, parsed)
    except AbsentTag as error:  # a mistyped column is as likely
        raise UserError(f"{error} ({suggest(next(iter(tags)), table.columns[:30])})") from None
    cases = source.cases[source.cases["file"] != ""]
    if cases.empty:
        raise UserError(
            f"no cell of the column {headers.image}, such as '{source.cases['case'].iloc[0]}', names an image in "
            f"{headers.images or path.parent}. Name the images' folder with --images. Zips are opened only within the "
            "table's folder"
        )
    for name in kinds:
        if cases.loc[cases[name] != "", name].nunique() < 2:
            raise UserError(f"the {source.item}s have fewer than two groups of {name}, so nothing can be compared")
        if name in table and kind_of_numbers(table[name]) == "either":
            choices.append(
                f"Each number of {name} is a group. If they are measurements, give the cohort `bins` for it."
            )
    for name in measured:
        if cases[name].isna().all():
            raise UserError(f"no {source.item} has a value for {name}")
        settings["bins"][name] = cuts = [middle_cut(cases[name].dropna().to_numpy())]
        bins = " and ".join(f"'{bin_in_words(group)}'" for group in bin_names(cuts))
        choices.append(f"{name} is a number, so it is cut near its median, at {cuts[0]:g}, into {bins}.")
    classes = source.classes
    if parsed.findings:  # the data card lists the rare ones
        cases, classes = findings.without_rare(cases, classes, parsed.min_subjects, [])
    if parsed.ordinal:
        classes = grades.in_order(classes, parsed)
        choices.append(f"The grades are, from the lowest, {', '.join(classes)}.")
    return Survey(
        settings, cases, classes, source.unit, choices, parsed.task(), grades.cuts_among(classes, parsed), spelt
    )


def _ids(path: Path, table: pd.DataFrame, headers: Headers, choices: list[str]) -> str | None:
    """The column that names each row's image or case."""
    if headers.image:
        return column_name(headers.image)
    taken = set(map(column_name, [*headers.labels, *headers.groups]))
    if column := id_column(path, table, list(headers.features.values()), taken):
        choices.append(f"The column {column} is taken for the cases' ids. If another is, name it with --image.")
    return column


def _read(path: Path, settings: Manifest) -> Source:
    # Far from its images, a table may lie among any number of other files.
    apart = settings.features or settings.images_elsewhere(path.parent)
    beside = Folder(path.parent, [path] if apart else None)
    with archives.opened(beside) as folder:
        source = manifest.read(folder, settings)
    if source.problems:
        raise UserError(listed(source.problems))
    return source


def _images(images: Path, beside: Path) -> str:
    """As the params name that folder: from the table's, if it lies there."""
    place = Path(os.path.abspath(images))  # noqa: PTH100 - the table's paths may start with a link's name
    if not (place.parent if place.name == "*" else place).exists():
        raise UserError(f"--images: {images} does not exist")
    inside = place.resolve().is_relative_to(beside.resolve())
    return (place.resolve().relative_to(beside.resolve()) if inside else place).as_posix()


def _subject(
    path: Path, table: pd.DataFrame, spare: pd.DataFrame, given: str | None, choices: list[str]
) -> tuple[dict[str, str | None], dict[str, str]]:
    """Its entry in `columns`, and the cohort's further keys. Without either, the reader takes the best id at hand."""
    if given is None:
        # With its header in the params, `predict` can name it. The reader takes a column `subject` by itself.
        if patients := [name for name, unit in id_columns(spare) if unit == "patient"]:
            choices.append(f"The column {patients[0]} is taken for the subject. If another is, name it with --subject.")
        return {"subject": patients[0]} if patients else {}, {}
    outranks_others = {} if unit_of(given) == "patient" else {"other_ids": "ignore"}
    if column_name(given) in table:
        return {"subject": column_name(given)}, outranks_others
    if given.lower() == "none":
        return {"subject": None}, {"other_ids": "ignore"}
    from pydicom.datadict import keyword_dict  # slow to import

    if tag := next((keyword for keyword in keyword_dict if keyword.lower() == given.lower()), None):
        return {"subject": None}, {"subject_tag": tag, **outranks_others}
    raise UserError(f"{path}: no column or DICOM tag '{given}' ({suggest(column_name(given), table.columns[:30])})")


def _split(spare: pd.DataFrame, choices: list[str], *, with_folds: bool) -> str | None:
    for name, splits in split_columns(spare).items():
        if with_folds:
            choices.append(f"The folds are drawn from all rows, whatever the column {name} says.")
        elif splits.notna().all() and {"train", "test"} <= set(splits):
            choices.append(f"The column {name} says which images are trained on and which are tested.")
            return name
        else:
            choices.append(
                f"The column {name} does not put each row in train, val or test, so the split is drawn anew."
            )
    return None


def _has_a_row_per_finding(table: pd.DataFrame, columns: dict[str, str]) -> bool:
    """Rows of one image that name different findings. Two classes, grades, or a finding and none would be conflicts."""
    labels = table[columns["label"]].map(fold)
    labels = labels[~labels.isin(UNKNOWN_LABELS)]
    images = table.groupby([columns["image"], *split_columns(table)]).ngroup()[labels.index]
    several = labels.groupby(images).transform("nunique") > 1
    if images[several].nunique() <= FEW_SLIPS or labels.nunique() < 3:
        return False
    return not labels[several].isin(NO_FINDING).any() and not labels.str.fullmatch(r"[\d.,-]+").all()
