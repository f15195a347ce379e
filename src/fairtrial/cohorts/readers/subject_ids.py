"""The subjects of a user's own images, from the best id at hand: a column, a DICOM tag, or a part of the path."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, get_args

import pandas as pd

from fairtrial.cohorts.cohort import FOR_TRIALS
from fairtrial.cohorts.decoding import read_tags
from fairtrial.cohorts.folder import is_dicom, without_suffix
from fairtrial.cohorts.settings import OwnImages
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.tables.errors import refuse
from fairtrial.tables.ids import ROUNDED, Unit, id_columns, id_key, is_rounded, pattern_in_paths, subjects_of, unit_of

NO_SUBJECTS = "There are no subject ids. If a patient has several {item}s, splits leak and intervals are too narrow."
SUBJECTS = "subjects"  # the kind of a remark on where the ids come from
PATIENT_TAG, STUDY_TAG = "PatientID", "StudyInstanceUID"


class Ids(NamedTuple):
    origin: str  # as a sentence names it
    unit: Unit
    cells: pd.Series

    def known(self) -> pd.Series:
        """With one spelling for each id, and "" for an unknown one."""
        return self.cells.map(subjects_of(self.cells.unique()))


class SubjectFinder:
    """`source.cases` have `case`, `file` and `path`. `table` has their rows, and the columns that may be ids."""

    def __init__(self, source: Source, settings: OwnImages, where: Path, table: pd.DataFrame | None = None) -> None:
        self.source, self.settings, self.where, self.cases = source, settings, where, source.cases
        self.table = pd.DataFrame(index=self.cases.index) if table is None else table
        self.present = self.cases["file"] != ""

    def subjects(self, column: str | None = None, *, declined: bool = False, strict: bool = True) -> pd.Series:
        """Also sets the source's unit. Unless `strict`, ruined ids are passed over and not refused."""
        chosen, uses_others = self._chosen(column), self.settings.other_ids == "use"
        if uses_others and (chosen.unit != "patient" if chosen else declined):
            self._refuse_to_pass_over(chosen)
        others = self._at_hand(but=column) if uses_others and (chosen or not declined) else iter(())
        found = pd.Series("", self.cases.index)
        used: list[tuple[Ids, int]] = []
        for ids in chain([chosen] if chosen else [], others):
            if not (own := self._usable(ids, strict=strict))[self.present & (found == "")].ne("").any():
                continue
            lacking = (found == "") & (own != "")
            found = found.mask(lacking, _in_place_of(found, own, ids.unit) if used else own)
            used.append((ids, int((lacking & self.present).sum())))
            if (found[self.present] != "").all():
                break
        found = found.map(subjects_of(found.unique()))
        self._report(used, int((self.present & (found == "")).sum()))
        return found.mask(found == "", self._own_names(found))

    def _chosen(self, column: str | None) -> Ids | None:
        tag, pattern = self.settings.subject_tag, self.settings.subject_pattern
        if column and (tag or pattern):
            raise UserError(f"{self.where} has a column of subjects, so leave out `subject_tag` and `subject_pattern`")
        if column:
            return Ids(f"the column {column}", unit_of(column), self.table[column])
        if tag:
            ids = Ids(f"the DICOM tag {tag}", unit_of(tag), read_tags(self.cases["file"], [tag])[tag])
            if (known := ids.known()).eq("").all():
                raise UserError(f"no image is a DICOM file with a value for {tag}")
            if known.nunique() == 1 and len(known) > 1:
                raise UserError(f"every image has the same {tag}, as after some anonymisers, so it names no subject")
            return ids
        if pattern:
            if (ids := self._in_paths(pattern)).cells.eq("").all():
                raise UserError(f"`subject_pattern` matches no path, such as {self.cases['case'].iloc[0]}")
            return ids
        return None

    def _at_hand(self, but: str | None) -> Iterator[Ids]:
        """The best first. Files are opened only if the table's own ids leave a row without a patient."""
        columns = [Ids(f"the column {name}", unit, self.table[name]) for name, unit in id_columns(self.table)]
        columns = [ids for ids in columns if ids.cells.name != but]
        yield from (ids for ids in columns if ids.unit == "patient")
        patients, studies = self._tags()
        if self._joins_images(patients):
            yield patients
        pattern = pattern_in_paths(self.cases.loc[self.present, "path"]) or pattern_in_paths(self.cases["case"])
        if pattern and (in_paths := self._in_paths(pattern)).cells.nunique() > 1:
            yield in_paths
        yield from (ids for ids in columns if ids.unit != "patient")
        if self._joins_images(studies):
            yield studies
        # Some anonymisers give each file a new id. One that merely repeats the file's name is surely of that kind.
        if not patients.cells.equals(self.cases["file"].map(lambda file: without_suffix(Path(file).name))):
            yield patients

    def _joins_images(self, ids: Ids) -> bool:
        known = ids.known()[~self.cases["file"].duplicated()]  # an image may have several rows
        return bool(known[known != ""].duplicated().any())

    def _tags(self) -> list[Ids]:
        on_disk = not self.source.features
        files = self.cases["file"].map(lambda file: file if on_disk and file and is_dicom(Path(file)) else "")
        tags = pd.DataFrame("", files.index, [PATIENT_TAG, STUDY_TAG])
        if (files != "").any():
            tags = read_tags(files, list(tags))
        found = []
        for tag, cells in tags.items():
            shares = cells[cells != ""].value_counts(normalize=True)
            placeholders = shares.index[shares > 0.5]  # as some anonymisers write into every file
            if tag == PATIENT_TAG and len(placeholders) and len(cells) > 1:
                text = f"Most files have one and the same {tag}, so that value is taken for no id."
                self.source.remarks.append(Remark(SUBJECTS, text))
            found.append(Ids(f"the DICOM tag {tag}", unit_of(str(tag)), cells.mask(cells.isin(placeholders), "")))
        return found

    def _in_paths(self, pattern: str) -> Ids:
        matches = (
            re.search(pattern, case) or re.search(pattern, path)
            for case, path in zip(self.cases["case"], self.cases["path"], strict=True)
        )
        cells = pd.Series([match[0] if match else "" for match in matches], self.cases.index, name="path")
        # Patient_007 is patient7.
        keys = cells.str.lower().str.replace(r"^([a-z]+)[ _-]?0*(\d+)$", r"\1\2", regex=True)
        return Ids("a part of each path", "patient", cells.groupby(keys).transform("first"))

    def _usable(self, ids: Ids, *, strict: bool) -> pd.Series:
        rounded = ids.cells.map(is_rounded).astype(bool)
        if strict:
            with self.source.noting():
                refuse(rounded, ids.cells, self.where, ROUNDED)
            return ids.known()
        return ids.known().mask(rounded, "")

    def _refuse_to_pass_over(self, chosen: Ids | None) -> None:
        """Settings that name no id, or a lesser one, may have been written before the better one was noticed."""
        own = chosen.known() if chosen else pd.Series("", self.cases.index)
        own = own.mask(own == "", self.cases["case"])
        for ids in self._at_hand(but=None):
            if chosen and get_args(Unit).index(ids.unit) >= get_args(Unit).index(chosen.unit):
                return
            known = ids.known()[self.present]
            if (own[self.present].groupby(known[known != ""]).nunique() > 1).any():
                instead = f"take {chosen.origin} for the subject" if chosen else "say that there is no subject"
                self.source.problems.append(
                    f"{self.where}: {ids.origin} names each {self.source.item}'s {ids.unit}, but the settings "
                    f"{instead}, so one {ids.unit} could be both trained on and tested. To use that id, delete "
                    "`subject` from `columns`, and any `subject_tag`. If it is no id, set `other_ids: ignore`"
                )
                return

    def _report(self, used: list[tuple[Ids, int]], without: int) -> None:
        if not used:
            self.source.unit = "image"
            self.source.remarks.append(Remark(FOR_TRIALS, NO_SUBJECTS.format(item=self.source.item)))
            return
        commonest, count = max(used, key=lambda pair: pair[1])
        self.source.unit = commonest.unit if count >= without else "image"
        said = [f"The subject is the {used[0][0].unit}, from {used[0][0].origin}."]
        said += [f"{rows:,} rows lack that, and go by {ids.origin}." for ids, rows in used[1:]]
        said += [f"{without:,} rows have no subject, and count as their own."] if without else []
        self.source.remarks.append(Remark(SUBJECTS, " ".join(said)))

    def _own_names(self, found: pd.Series) -> pd.Series:
        """For cases without an id. The image 7 is not the patient 7."""
        names = self.cases["case"]
        if (found == "").all() or (found != "").all():
            return names
        return names.mask(names.map(id_key).isin(set(map(id_key, found.unique()))), names + " (no id)")


def _in_place_of(found: pd.Series, lesser: pd.Series, unit: Unit) -> pd.Series:
    """Subjects by a lesser id. Where other rows tell whose it is, that one."""
    owners = found[(found != "") & (lesser != "")].groupby(lesser)
    owner = owners.first()[owners.nunique() == 1].to_dict()
    return lesser.map(lambda name: owner.get(name) or (name if unit == "patient" else f"{unit} {name}"))
