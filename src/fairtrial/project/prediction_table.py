"""The table that `predict` writes: what `audit` needs of the user's table and no more, and how `audit` reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.project.given_features import id_column
from fairtrial.tables.grades import grade_numbers
from fairtrial.tables.ids import unit_of
from fairtrial.tables.labels import UNKNOWN_LABELS
from fairtrial.tables.names import column_name, fold
from fairtrial.tables.numbers import kind_of_numbers
from fairtrial.tables.reading import read_table
from fairtrial.training.result import Result
from fairtrial.training.targets import target_of

AUDITED_ROLES = ("label", "split")  # without its split, an audit would count the training rows


@dataclass(frozen=True)
class GivenTable:
    """The user's table of new images."""

    rows: pd.DataFrame
    roles: dict[str, str]  # the column of each role that it has
    groups: list[str]  # the columns of the model's attributes
    further: list[str]  # those that the user wants too

    @classmethod
    def read(
        cls,
        path: Path,
        card: dict[str, Any],
        named: dict[str, str],
        keep: Sequence[str],
        encoding: str | None,
        features: Path | None = None,
    ) -> Self:
        """A role's column is the `named` one, or else that of the model's own table, or else that of its usual name."""
        named = {role: column_name(name) for role, name in named.items()}
        trained = {role: column_name(name) for role, name in card.get("columns", {}).items() if name}
        if features and "image" not in named:
            image, rows = _with_ids(path, trained, features, encoding)
        else:
            image, rows = _with_images(path, named.get("image"), trained.get("image", "image"), encoding)
        if unit_of(trained.get("subject", "subject")) != "patient":  # the new images may have a better id
            del trained["subject"]
        roles = {role: role for role in (*AUDITED_ROLES, "subject") if role in rows}
        roles |= {role: column for role, column in trained.items() if column in rows} | named
        roles |= {"image": image} if image else {}
        attributes = card.get("attributes") or filter(None, [card["settings"].get("attribute")])
        groups = [roles.get(name, name) for name in attributes if roles.get(name, name) in rows]
        further = list(map(column_name, keep))
        for name in further:
            if name not in rows:
                raise UserError(f"--keep: {path} has no column '{name}' ({suggest(name, rows.columns[:30])})")
            if name in ("case", "prediction", *own_columns(card)) or name.startswith("score"):
                raise UserError(f"--keep: '{name}' would be taken for a column that `predict` writes, so rename it")
        return cls(rows, roles, groups, further)

    def without_labels(self) -> Self:
        """Those of findings are not copied as they are."""
        return replace(self, roles={role: column for role, column in self.roles.items() if role != "label"})

    def kept(self, card: dict[str, Any]) -> pd.DataFrame:
        wanted = {*(self.roles.get(role) for role in AUDITED_ROLES), *self.groups, *self.further}
        table = self.rows[[name for name in self.rows if name in wanted]]
        if label := self.roles.get("label"):  # `audit` cannot merge classes
            merged = {fold(old): new["name"] for new in _rules(card).get("classes", []) for old in new["of"]}
            table = table.assign(**{label: table[label].map(lambda name: merged.get(fold(name), name))})
        return table

    def audit_flags(self, card: dict[str, Any]) -> list[str]:
        """Those under which `audit` reads the labels and groups as the model's cohort did."""
        rules, flags = _rules(card), []
        for role in (role for role in AUDITED_ROLES if self.roles.get(role, role) != role):
            flags += [f"--{role}", self.roles[role]]
        for name in self.groups:
            flags += ["--group", name]
            if cuts := rules.get("bins", {}).get(name):
                flags += ["--bins", f"{name}:{','.join(f'{cut:g}' for cut in cuts)}"]
            elif kind_of_numbers(self.rows[name]) == "either":
                flags += ["--codes", name]
        if not target_of(card).EXCLUSIVE:
            return [*flags, "--blank", "skip"]  # the rules have been applied, and what is still blank is unknown
        if (blank := rules.get("blank_labels", "error")) != "error":
            flags += ["--blank", blank]
        elif "label" in self.roles and self.rows[self.roles["label"]].map(fold).isin(_unlabelled(card)).any():
            flags += ["--blank", "skip"]  # the model's cohort had none, so these are yet to be labelled
        if (uncertain := rules.get("uncertain_labels", "class")) != "class":
            flags += ["--uncertain", uncertain]
        return flags


def _rules(card: dict[str, Any]) -> dict[str, Any]:
    """How the model's own table was read. A site's file does not say, nor does a model of an earlier release."""
    return card.get("table", {})


def _unlabelled(card: dict[str, Any]) -> set[str]:
    merged = [old for new in _rules(card).get("classes", []) for old in new["of"]]
    return UNKNOWN_LABELS - set(map(fold, [*card["classes"], *merged]))


def _with_images(path: Path, named: str | None, trained: str, encoding: str | None) -> tuple[str, pd.DataFrame]:
    for name in [named] if named else dict.fromkeys([trained, "image"]):
        try:
            return name, read_table(path, [name], encoding, [])
        except UserError as error:
            problem = error
    raise UserError(f"{problem}" + ("" if named else ". Name the column of files with --image"))


def _with_ids(
    path: Path, trained: dict[str, str], features: Path, encoding: str | None
) -> tuple[str | None, pd.DataFrame]:
    """A table that goes with given features need not have a column of ids."""
    rows = read_table(path, [], encoding, [])
    if trained.get("image") in rows:
        return trained["image"], rows
    return id_column(path, rows, [features], [trained.get("label", "label")]), rows


def own_columns(card: dict[str, Any]) -> list[str]:
    """Those that only a model of findings or cuts writes."""
    target = target_of(card)
    return [*(["finding"] if any(target.binaries) else []), *([] if target.EXCLUSIVE else ["label"])]


def task_flags(card: dict[str, Any]) -> list[str]:
    """Those that tell `audit` what the labels are."""
    if card.get("task") == "findings":
        return ["--findings"]
    if card.get("task") == "grades":
        numbers = list((grade_numbers(card["classes"]) or {}).values())
        by_number = numbers and numbers == sorted(numbers) and numbers[0] >= 0
        return ["--ordinal"] if by_number else ["--grades", ",".join(card["classes"])]
    if len(card["classes"]) != 2:
        return []
    positives = _rules(card).get("positive") or card["classes"][1]
    return [
        word for name in ([positives] if isinstance(positives, str) else positives) for word in ("--positive", name)
    ]


def scored_columns(result: Result, classes: list[str]) -> pd.DataFrame:
    top = result.scores[:, 1] >= 0.5 if len(classes) == 2 else result.scores.argmax(1)
    called = np.array(classes)[top.astype(int) if result.predictions is None else result.predictions]
    scores = {f"score_{name}": result.scores[:, index] for index, name in enumerate(classes)}
    return pd.DataFrame({"prediction": called, **scores})
