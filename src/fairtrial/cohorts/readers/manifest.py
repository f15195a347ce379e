"""A user's own images, listed in a manifest."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import pandas as pd

from fairtrial.cohorts.cohort import FOR_TRIALS
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.options import option
from fairtrial.cohorts.readers import manifest_columns
from fairtrial.cohorts.readers.joins import joined
from fairtrial.cohorts.readers.paths import Paths, normal
from fairtrial.cohorts.settings import Manifest, Role
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.tables.errors import refuse
from fairtrial.tables.labels import settled_labels
from fairtrial.tables.names import MISSING, SPLIT_WORDS, column_name, fold

# A role's column under another name would silently leak patients, or deal a fixed split anew.
LOOKALIKES = {
    "subject": r"(patient|subject|lesion|person|participant)s?_?(id|no|nr|number)?$",
    "split": r".*split|set$",
}


def read(folder: Folder, settings: Manifest) -> Source:
    path = folder.require(settings.file)
    locate = partial(Paths(folder).find, folder.relative(path).parent)
    source = ManifestTable(path, settings, folder).as_source(locate)
    if source.cases.empty:
        raise UserError("\n".join(source.problems) or f"{path} has no rows")
    return manifest_columns.with_classes(source, settings, path)


class ManifestTable:
    """A manifest's rows on their way to becoming cases. Faulty ones are left out, and described in the problems."""

    def __init__(self, path: Path, settings: Manifest, folder: Folder | None = None, *, labelled: bool = True) -> None:
        self.path, self.settings, self.labelled = path, settings, labelled
        self.source = Source(pd.DataFrame(), [])
        named = {role: column_name(name) for role in get_args(Role) if (name := settings.columns.get(role, role))}
        # Both of these map a name of ours to the table's column.
        self.attributes = {name: name for name in settings.recorded() if name not in settings.dicom_tags}
        if "site" in self.attributes:
            self.attributes["site"] = named.get("site", "site")
        needed = {"image", *settings.columns, *(["label"] if labelled else [])}
        wanted = [*(column for role, column in named.items() if role in needed), *self.attributes.values()]
        self.table = joined(path, wanted, settings.join, folder, settings.encoding, self.source.remarks)
        self.roles = {role: column for role, column in named.items() if column in self.table and role != "site"}
        if "image" not in self.roles or (labelled and "label" not in self.roles):
            raise UserError(f"{path}: `columns` cannot do without image and label")
        if labelled:
            labels, remarks = settled_labels(self._cells("label"), settings.blank_labels, settings.uncertain_labels)
            self.table = self.table.assign(**{self.roles["label"]: labels})[labels.notna()]
            self.source.remarks += remarks
        self.left_out = pd.Series(False, self.table.index)

    def as_source(self, locate: Callable[[str], str]) -> Source:
        """`locate` gives the file that a cell names, or "" for none."""
        images = self._cells("image")
        cases = pd.DataFrame({"case": images.map(normal), "file": images.map(locate)})
        cases["row"] = [f"{self.path}, row {row}" for row in cases.index]
        image_ids = cases["file"].where(cases["file"] != "", cases["case"])
        self._check_images(cases, image_ids)
        self._add_columns(cases)
        if self.settings.repeated_images == "merge":
            self._merge_repeats(cases, image_ids)
        self._point_out_unused()
        self.source.cases = cases[~self.left_out]
        if len(self.source.cases):
            manifest_columns.add_from_files(self.source, self.settings, self.path, has_subjects="subject" in self.roles)
        return self.source

    def _cells(self, name: str) -> pd.Series:
        return self.table[self.roles.get(name) or self.attributes[name]]

    def _refuse(self, wrong: pd.Series, name: str, problem: str) -> None:
        self.left_out |= wrong
        with self.source.noting():
            refuse(wrong, self._cells(name), self.path, problem)

    def _check_images(self, cases: pd.DataFrame, image_ids: pd.Series) -> None:
        blank = self._cells("image") == ""
        self._refuse(blank, "image", "is blank")
        if self.settings.repeated_images == "error":
            problem = "lists an image more than once (`repeated_images: merge` makes one case of rows that agree)"
            self._refuse(image_ids.duplicated(keep=False) & ~blank, "image", problem)
        if self.settings.missing_images == "error":
            problem = f"names no file in the data set's folder ({option('missing_images: skip')} leaves such rows out)"
            self._refuse((cases["file"] == "") & ~blank, "image", problem)

    def _add_columns(self, cases: pd.DataFrame) -> None:
        cases["subject"] = cases["case"]
        if "subject" in self.roles:
            cases["subject"] = manifest_columns.subjects(self._cells("subject"), cases["case"], self.source, self.path)
        if "label" in self.roles:
            cases["label"] = manifest_columns.unified(self._cells("label"))
        if self.labelled:
            hint = f" ({rule} can be negative or skip)" if (rule := option("blank_labels")) else ""
            self._refuse(cases["label"] == "", "label", f"has no class{hint}")
            self._refuse(cases["label"].map(fold).isin(MISSING), "label", "has no class")
        if "split" in self.roles:
            cases["split"], self.source.keep_split = self._cells("split").map(fold).map(SPLIT_WORDS), True
            self._refuse(cases["split"].isna(), "split", "must be train, val or test")
        if "text" in self.roles:
            cases["note"] = self._cells("text")
        for name, column in self.attributes.items():
            cases[name] = manifest_columns.attribute(name, self.table[column], self.settings, self.source, self.path)

    def _merge_repeats(self, cases: pd.DataFrame, image_ids: pd.Series) -> None:
        for name in [name for name in self.roles | self.attributes if name != "image"]:
            values = cases["note" if name == "text" and name in self.roles else name]
            differs = values.groupby(image_ids).transform("nunique", dropna=False) > 1
            self._refuse(differs & (cases["file"] != ""), name, "differs between the rows of one image")
        if (later := image_ids.duplicated() & ~self.left_out).any():
            self.source.remarks.append(f"{later.sum():,} rows repeat an earlier row's image, and were merged with it.")
        self.left_out |= later

    def _point_out_unused(self) -> None:
        used = {*self.roles.values(), *self.attributes.values()}
        unused = [column for column in self.table if column not in used]
        settled = {*self.roles, *self.settings.columns}
        if self.settings.subject_tag or self.settings.subject_pattern:
            settled.add("subject")
        for role, pattern in LOOKALIKES.items():
            similar = [column for column in unused if re.match(pattern, column)]
            if similar and self.labelled and role not in settled:
                self.source.problems.append(
                    f"{self.path}: if '{similar[0]}' is the {role}, set `columns: {{{role}: {similar[0]}}}`; "
                    f"if there is none, `columns: {{{role}: null}}`"
                )
        if unused:
            text = f"Columns that `attributes` does not list are unused: {', '.join(unused)}."
            self.source.remarks.append(Remark(FOR_TRIALS, text))
