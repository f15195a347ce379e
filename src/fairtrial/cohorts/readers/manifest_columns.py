"""The attributes of a user's own images, from table cells or DICOM tags."""

import re
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.decoding import read_tags
from fairtrial.cohorts.readers.classes import unified
from fairtrial.cohorts.settings import OwnImages
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.tables.groups import MAX_GROUPS, doubtful_groups, is_unknown
from fairtrial.tables.ids import id_columns
from fairtrial.tables.labels import COMMON
from fairtrial.tables.numbers import is_measurement, measurements

_PERSONAL = r"((first|last|full|given|family|sur|fore|file)[_-]?)?name|dob|date_of_birth|(patient)?birth_?date"
FEW_GROUPS = 5


class AbsentTag(UserError):
    """No image has a DICOM tag that the settings name."""


def attribute(name: str, cells: pd.Series, settings: OwnImages, source: Source, where: Path) -> pd.Series:
    """Numbers if it has bins, and otherwise groups. It is all unknown if it has a problem."""
    with source.noting():
        values, remark = (
            measurements(cells, where, settings.bins[name]) if name in settings.bins else _groups(cells, where)
        )
        source.remarks += [f"In {name}, {remark}."] if remark else []
        return values
    return pd.Series(float("nan") if name in settings.bins else "", cells.index)


def _groups(cells: pd.Series, path: Path) -> tuple[pd.Series, str]:
    groups = unified(cells)
    names = sorted(name for name in groups.unique() if not is_unknown(name))
    if len(names) > MAX_GROUPS or is_measurement(cells):
        raise UserError(f"{path}: column '{cells.name}' has {len(names):,} values. If it is a number, give it `bins`")
    return groups.where(groups.isin(names), ""), doubtful_groups(names)


def add_tags(source: Source, settings: OwnImages, where: Path) -> None:
    if not settings.dicom_tags:
        return
    cases = source.cases = source.cases.copy()
    tags = read_tags(cases["file"], list(dict.fromkeys(settings.dicom_tags.values())))
    for name, keyword in settings.dicom_tags.items():
        if (tags[keyword] == "").all():
            raise AbsentTag(f"no image is a DICOM file with a value for {keyword}")
        cases[name] = attribute(name, tags[keyword].rename(name), settings, source, where)


def refuse_personal_groups(source: Source, settings: OwnImages, where: Path) -> None:
    """Pages name every group, so a column of ids, names or notes cannot be an attribute."""
    cases = source.cases
    for name in (name for name in settings.recorded() if name != "site"):
        column = settings.dicom_tags.get(name, name).lower()
        is_id = column != "study" and bool(id_columns(cases[name].to_frame(column)))  # a study may be a source
        if is_id or re.fullmatch(_PERSONAL, column) or (name not in settings.bins and _singles_out(cases, name)):
            source.problems.append(
                f"{where}: {name} seems to hold ids, names or notes, which reports must not show, and not groups to "
                "compare. Leave it out, or make a column of a few large groups from it"
            )


def _singles_out(cases: pd.DataFrame, name: str) -> bool:
    """Whether most cases are in groups of a few subjects."""
    groups = cases[cases[name] != ""].groupby(name)["subject"]
    return groups.ngroups > FEW_GROUPS and (groups.transform("nunique") < COMMON).mean() > 0.5
