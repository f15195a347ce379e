"""From a user's table and the names of its columns to a cohort's settings, for `fairtrial new`."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial.cohorts import archives
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.readers import manifest
from fairtrial.cohorts.readers.manifest_columns import AbsentTag, pattern_in_paths
from fairtrial.cohorts.settings import Manifest
from fairtrial.config.errors import UserError, listed
from fairtrial.config.settings import parse, suggest
from fairtrial.tables.bins import bin_names, in_words, middle_cut
from fairtrial.tables.labels import has_uncertain
from fairtrial.tables.names import SPLIT_WORDS, column_name, fold
from fairtrial.tables.numbers import is_measurement
from fairtrial.tables.reading import read_table

TAGS = {"sex": "PatientSex", "age": "PatientAge", "view": "ViewPosition", "manufacturer": "Manufacturer"}
MIN_IDS = 20  # a column `lesion` with fewer values holds kinds of lesion, and not their ids


@dataclass(frozen=True)
class Headers:
    image: str
    label: str
    subject: str | None
    groups: list[str]
    rules: dict[str, str] = field(default_factory=dict)  # further keys of the manifest, such as `encoding`


@dataclass
class Survey:
    settings: dict[str, Any]  # the cohort's entry in the params, but for its data set and image size
    cases: pd.DataFrame  # those that have an image; a binned attribute is still a number
    classes: list[str]
    choices: list[str] = field(default_factory=list)  # what was decided for the user, in sentences

    @property
    def attributes(self) -> list[str]:
        return [*self.settings.get("attributes", []), *self.settings.get("bins", {})]

    def groups(self, attribute: str) -> list[str]:
        if cuts := self.settings.get("bins", {}).get(attribute):
            return [in_words(name) for name in bin_names(cuts)]
        return sorted(set(self.cases[attribute]) - {""})


def survey(path: Path, headers: Headers, positive: str | None) -> Survey:
    named, choices = [headers.image, headers.label, *filter(None, [headers.subject])], []
    table = read_table(path, named, headers.rules.get("encoding"), [])
    groups = list(dict.fromkeys(map(column_name, headers.groups)))
    tags = {name: TAGS[name] for name in groups if name not in table and name in TAGS}
    if absent := [name for name in groups if name not in table and name not in tags]:
        raise UserError(f"{path}: no column '{absent[0]}' ({suggest(absent[0], table.columns[:30])})")
    choices += [
        f"The table has no column {name}, so it is read from the DICOM tag {tag}." for name, tag in tags.items()
    ]
    named += [name for name in groups if name not in tags]
    if column_name(headers.label) in groups:
        raise UserError(f"{headers.label} is the label, so it cannot be a --group too")
    columns = {"image": column_name(headers.image), "label": column_name(headers.label)}
    spare = table.drop(columns=list({*map(column_name, named)}))
    columns |= {"subject": column_name(headers.subject)} if headers.subject else _subject(spare, choices)
    if not columns["subject"] and (pattern := pattern_in_paths(table[columns["image"]])):
        choices.append(f"The subject is the part of each path that matches {pattern}.")
        headers = replace(headers, rules=headers.rules | {"subject_pattern": pattern})
    measured = [name for name in groups if (name == "age" if name in tags else is_measurement(table[name]))]
    settings: dict[str, Any] = {
        "reader": "manifest",
        "file": path.name,
        "columns": columns | _split(spare, choices),
        **({} if positive is None else {"positive": positive}),
        **({"attributes": kinds} if (kinds := [name for name in groups if name not in measured]) else {}),
        **({"bins": {name: [0] for name in measured}} if measured else {}),
        **({"dicom_tags": tags} if tags else {}),
        **headers.rules,
        "missing_images": "skip",
        "repeated_images": "merge",
    }
    with archives.opened(Folder(path.parent)) as folder:
        try:
            source = manifest.read(folder, parse(Manifest, settings | {"dataset": "own"}, "the table's settings"))
        except AbsentTag as error:  # a mistyped column is as likely
            raise UserError(f"{error} ({suggest(next(iter(tags)), table.columns[:30])})") from None
    if source.problems:
        raise UserError(listed(source.problems))
    if "uncertain_labels" not in headers.rules and has_uncertain(set(table[columns["label"]]) - {""}):
        raise UserError(
            f"{headers.label} holds -1: say with --uncertain whether it is positive, negative, skip or a class"
        )
    cases = source.cases[source.cases["file"] != ""]
    if cases.empty:
        raise UserError(
            f"no cell of the column {headers.image}, such as '{source.cases['case'].iloc[0]}', names an image in "
            f"{path.parent}. Put the table in the images' folder, or in one above it"
        )
    for name in kinds:
        if cases.loc[cases[name] != "", name].nunique() < 2:
            raise UserError(f"the rows with an image have fewer than two groups of {name}, so nothing can be compared")
    for name in measured:
        if cases[name].isna().all():
            raise UserError(f"no row with an image has a value for {name}")
        settings["bins"][name] = cuts = [middle_cut(cases[name].dropna().to_numpy())]
        bins = " and ".join(f"'{in_words(group)}'" for group in bin_names(cuts))
        choices.append(f"{name} is a number, so it is cut near its median, at {cuts[0]:g}, into {bins}.")
    return Survey(settings, cases, source.classes, choices)


def _subject(spare: pd.DataFrame, choices: list[str]) -> dict[str, Any]:
    """Keeping rows together can do no harm, where splitting a patient would leak."""
    similar = [name for name in spare if re.match(manifest.LOOKALIKES["subject"], name)]
    if ids := [name for name in similar if spare[name].nunique() >= (MIN_IDS if name == "lesion" else 2)]:
        choices.append(f"The column {ids[0]} is taken for the subject. If another one is, name it with --subject.")
        return {"subject": ids[0]}
    return {"subject": None}


def _split(spare: pd.DataFrame, choices: list[str]) -> dict[str, Any]:
    for name in (name for name in spare if re.match(manifest.LOOKALIKES["split"], name)):
        splits = spare[name].map(fold).map(SPLIT_WORDS)
        if splits.notna().all() and {"train", "test"} <= set(splits):
            choices.append(f"The column {name} says which images are trained on and which are tested.")
            return {"split": name}
        choices.append(f"The column {name} does not put each row in train, val or test, so the split is drawn anew.")
    return {"split": None}
