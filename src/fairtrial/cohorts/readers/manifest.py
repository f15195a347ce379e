"""A user's own images or features, listed in a manifest."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from fairtrial.cohorts import findings
from fairtrial.cohorts.cohort import FOR_TRIALS
from fairtrial.cohorts.features.matching import ROW_ID, Matcher, open_beside, row_ids
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.options import option
from fairtrial.cohorts.readers import classes, finding_labels, manifest_columns
from fairtrial.cohorts.readers.image_search import SPLIT_COLUMN, Search
from fairtrial.cohorts.readers.joins import joined
from fairtrial.cohorts.readers.paths import normal
from fairtrial.cohorts.readers.subject_ids import SubjectFinder
from fairtrial.cohorts.settings import Manifest, Role
from fairtrial.cohorts.source import Source
from fairtrial.cohorts.subjects import linked
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Exclusion, Remark, Remarks
from fairtrial.tables.errors import refuse
from fairtrial.tables.ids import id_columns
from fairtrial.tables.names import SPLIT_WORDS, column_name, fold
from fairtrial.tables.reading import read_table

Locate = Callable[[pd.DataFrame, str, str | None, Remarks], pd.DataFrame]  # as `Search.images`


def read(folder: Folder, settings: Manifest) -> Source:
    path, elsewhere = folder.require(settings.file), settings.images_elsewhere(folder.path)
    if settings.features:
        source = ManifestTable(path, settings, folder).with_features(_feature_files(folder, settings))
    else:
        search = _search(folder, settings, path)
        source = ManifestTable(path, settings, folder).as_source(search.images)
    if source.cases.empty:
        raise UserError("\n".join(source.problems) or f"{path} has no rows")
    if elsewhere:
        _require_watched(elsewhere, source.cases["path"])
    manifest_columns.refuse_personal_groups(source, settings, path)
    return source if settings.findings else classes.with_classes(source, settings, path)


def _search(folder: Folder, settings: Manifest, table: Path) -> Search:
    if elsewhere := settings.images_elsewhere(folder.path):
        return Search(Folder(elsewhere), ".", any_subfolder=settings.in_any_subfolder())
    if place := settings.images_folder(folder.path):
        within = place.relative_to(folder.path.resolve()).as_posix()
        return Search(folder, within, any_subfolder=settings.in_any_subfolder())
    return Search(folder, beside=folder.relative(table).parent.as_posix())


def _feature_files(folder: Folder, settings: Manifest) -> dict[str, Path]:
    """Within the data set's folder, only a file that its checksums cover is found."""
    elsewhere = settings.features_elsewhere(folder.path)
    return {name: elsewhere.get(name) or folder.require(file) for name, file in settings.features.items()}


def _require_watched(images: Path, paths: pd.Series) -> None:
    """DVC looks neither into a linked subfolder nor into another DVC repository."""
    folders = {folder for parent in {Path(path).parent for path in paths} for folder in (parent, *parent.parents)}
    for folder in sorted(images / folder for folder in folders - {Path()}):
        if folder.is_symlink() or (folder / ".dvc").exists():
            raise UserError(
                f"{folder} {'links to a folder' if folder.is_symlink() else 'is a DVC repository'}, in which DVC would "
                f"miss new and edited images. Name a folder that really holds the images with {option('images')}, or "
                "move them into one"
            )


class ManifestTable:
    """A manifest's rows on their way to becoming cases. Faulty ones are left out, and described in the problems."""

    def __init__(self, path: Path, settings: Manifest, folder: Folder | None = None, *, labelled: bool = True) -> None:
        self.path, self.settings, self.labelled = path, settings, labelled
        self.source = Source(pd.DataFrame(), [])
        named = {role: column_name(name) for role in get_args(Role) if (name := settings.columns.get(role, role))}
        self.finding_columns = list(map(column_name, settings.finding_columns()))
        if self.finding_columns:
            named.pop("label", None)
        if settings.findings is not True:
            named.pop("finding", None)
        # Both of these map a name of ours to the table's column.
        self.attributes = {name: name for name in settings.recorded() if name not in settings.dicom_tags}
        if "site" in self.attributes:
            self.attributes["site"] = named.get("site", "site")
        needed = {*([] if settings.features else ["image"]), *settings.columns, *(["label"] if labelled else [])}
        wanted = [*(column for role, column in named.items() if role in needed), *self.attributes.values()]
        wanted += self.finding_columns
        label_column = named.get("label") or next(iter(self.finding_columns), None)
        # A row that a table of labels lacks is unlabelled, and not negative.
        label = label_column if settings.blank_labels == "negative" else None
        self.table = joined(path, wanted, settings.join, folder, settings.encoding, self.source.remarks, label)
        self.roles = {role: column for role, column in named.items() if column in self.table and role != "site"}
        if settings.features:  # a .npy has a row for each of the table's, also for those that are left out here
            self.rows = read_table(path, settings.join[0].key if settings.join else wanted, settings.encoding, []).index
            if "image" not in self.roles:
                self.table = self.table.assign(**{ROW_ID: pd.Series(row_ids(len(self.rows)), self.rows, str)})
                self.roles["image"] = ROW_ID
        if "image" not in self.roles or (labelled and not label_column):
            raise UserError(f"{path}: `columns` cannot do without image and label")
        self.merges_rows = settings.repeated_images != "error" or "finding" in self.roles
        if labelled and not settings.findings:
            labels = classes.settled(self._cells("label"), settings, self.source.remarks)
            images = self._cells("image")  # an image may have several rows
            skipped = (
                images.nunique() - images[labels.index].nunique() if self.merges_rows else len(images) - len(labels)
            )
            self.source.remarks.append(Exclusion.of(skipped, "with a blank or uncertain label"))
            self.table = self.table.loc[labels.index].assign(**{self.roles["label"]: labels})
        self.left_out = pd.Series(False, self.table.index)

    def with_features(self, paths: dict[str, Path]) -> Source:
        roles = self._used_columns()
        self.source.features = {name: open_beside(path, self.path, self.table, roles) for name, path in paths.items()}
        matcher = Matcher(self.source.features, self.path, self.rows, skip=self.settings.missing_images == "skip")
        return self.as_source(matcher.locate)

    def as_source(self, locate: Locate) -> Source:
        if self.table.empty:
            return Source(pd.DataFrame(columns=["case", "subject", "label", "file", *self.attributes]), [])
        # Under the name `split`, that column can settle a repeated file name whatever its own header is.
        table = self.table.assign(split=self._cells("split")) if "split" in self.roles else self.table
        cases = self.source.cases = locate(table, self.roles["image"], self.roles.get("label"), self.source.remarks)
        names = self._cells("image").map(normal)
        repeated = cases["file"].groupby(names).transform("nunique") > 1
        cases["case"] = names.mask(repeated & (cases["file"] != ""), cases["path"])
        cases["row"] = [f"{self.path}, row {row}" for row in cases.index]
        image_ids = cases["file"].where(cases["file"] != "", cases["case"])
        self._check_images(cases, image_ids)
        self._add_subjects(cases)
        if self.settings.findings:
            self._add_findings(cases, image_ids)
        else:
            self._add_classes(cases)
        self._add_columns(cases)
        if self.merges_rows:
            self._merge_repeats(cases, image_ids)
        if self.settings.findings:
            self._leave_out_unlabelled(cases)
        self._point_out_unused()
        self.source.cases = cases[~self.left_out]
        if len(self.source.cases):
            manifest_columns.add_tags(self.source, self.settings, self.path)
        return self.source

    def _used_columns(self) -> list[str]:
        return [*self.roles.values(), *self.attributes.values(), *self.finding_columns]

    def _cells(self, name: str) -> pd.Series:
        return self.table[self.roles.get(name) or self.attributes[name]]

    def _refuse(self, wrong: pd.Series, name: str, problem: str) -> None:
        self.left_out |= wrong
        with self.source.noting():
            refuse(wrong, self._cells(name), self.path, problem)

    def _check_images(self, cases: pd.DataFrame, image_ids: pd.Series) -> None:
        blank = self._cells("image") == ""
        self._refuse(blank, "image", "is blank")
        if not self.merges_rows:
            problem = f"lists {'a case' if self.source.features else 'an image'} more than once"
            problem += " (`repeated_images: merge` makes one case of rows that agree"
            problem += ", and `findings` of rows that each name one)" if self.settings.findings is True else ")"
            self._refuse(image_ids.duplicated(keep=False) & ~blank, "image", problem)
        if self.settings.missing_images == "error":
            problem = f"names no file in the data set's folder ({option('missing_images: skip')} leaves such rows out)"
            self._refuse((cases["file"] == "") & ~blank, "image", problem)

    def _add_subjects(self, cases: pd.DataFrame) -> None:
        column = self.roles.get("subject")
        taken = set(self._used_columns()) - {column}
        if self.source.features:  # a case's id may well be its patient's
            taken.discard(self.roles["image"])
        finder = SubjectFinder(self.source, self.settings, self.path, self.table.drop(columns=list(taken)))
        declined = self.settings.columns.get("subject", "subject") is None
        cases["subject"] = finder.subjects(column, declined=declined, strict=self.labelled)

    def _add_findings(self, cases: pd.DataFrame, image_ids: pd.Series) -> None:
        cases["label"], self.source.classes = finding_labels.read(
            self.table, self.roles, image_ids, self.settings, self.path, self.source.remarks
        )

    def _leave_out_unlabelled(self, cases: pd.DataFrame) -> None:
        unlabelled = (findings.as_table(cases["label"]) == findings.UNKNOWN).all(axis=1) & ~self.left_out
        if unlabelled.any():
            text = f"{unlabelled.sum():,} {self.source.item}s have no known label, and were left out."
            self.source.remarks.append(Exclusion.of(unlabelled.sum(), "without a known label", text))
        self.left_out |= unlabelled

    def _add_classes(self, cases: pd.DataFrame) -> None:
        if "label" in self.roles:
            cases["label"] = classes.unified(self._cells("label"))
        if self.labelled:
            wrong, problem = classes.unknown(cases["label"], self.settings)
            self._refuse(wrong, "label", problem)

    def _add_columns(self, cases: pd.DataFrame) -> None:
        if "split" in self.roles:
            cases["split"], self.source.keep_split = self._cells("split").map(fold).map(SPLIT_WORDS), True
            self._refuse(cases["split"].isna(), "split", "must be train, val or test")
        if "text" in self.roles:
            cases["note"] = self._cells("text")
        for name, column in self.attributes.items():
            cases[name] = manifest_columns.attribute(name, self.table[column], self.settings, self.source, self.path)

    def _merge_repeats(self, cases: pd.DataFrame, image_ids: pd.Series) -> None:
        if image_ids.is_unique:
            return
        if self.settings.repeated_images == "findings" and not self.settings.findings:
            known = cases.loc[~self.left_out, "label"]
            cases.loc[known.index, "label"] = known.groupby(image_ids).transform(lambda own: "|".join(sorted(set(own))))
        # An image may show several lesions.
        _, first_rows, image_of = np.unique(image_ids, return_index=True, return_inverse=True)
        pairs = np.column_stack([np.arange(len(cases)), first_rows[image_of]])
        subjects = cases["subject"].to_numpy()
        if "subject" not in self.roles:
            cases["subject"] = linked(cases["subject"], pairs[subjects[pairs[:, 0]] != subjects[pairs[:, 1]]])
        if self.finding_columns:
            differs = cases["label"].groupby(image_ids).transform("nunique") > 1
            self._refuse(differs & (cases["file"] != ""), "image", "is repeated with other labels")
        for name in [name for name in self.roles | self.attributes if name not in ("image", "finding")]:
            values = cases["note" if name == "text" and name in self.roles else name]
            differs = values.groupby(image_ids).transform("nunique", dropna=False) > 1
            hint = option("repeated_images: findings") if name == "label" else ""
            problem = f"differs between the rows of one {self.source.item}"
            problem += f" (if each is a finding, use {hint})" if hint else ""
            self._refuse(differs & (cases["file"] != ""), name, problem)
        if (later := image_ids.duplicated() & ~self.left_out).any():
            text = f"{later.sum():,} rows repeat an earlier row's {self.source.item}, and were merged with it."
            self.source.remarks.append(text)
        self.left_out |= later

    def _point_out_unused(self) -> None:
        used = {*self._used_columns(), *(name for name, _ in id_columns(self.table))}
        for file in self.source.features.values():  # one file may be both the table and its features
            used |= set(file.values)
        unused = [column for column in self.table if column not in used]
        # A split under another name would silently be dealt anew.
        similar = [column for column in unused if re.match(SPLIT_COLUMN, column)]
        if similar and self.labelled and "split" not in {*self.roles, *self.settings.columns}:
            self.source.problems.append(
                f"{self.path}: if '{similar[0]}' is the split, set `columns: {{split: {similar[0]}}}`; "
                "if there is none, `columns: {split: null}`"
            )
        if unused:
            text = f"Columns that `attributes` does not list are unused: {', '.join(unused)}."
            self.source.remarks.append(Remark(FOR_TRIALS, text))
