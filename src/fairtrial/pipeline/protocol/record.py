"""The record's entries and its two files.

Only `resolve` writes the record in git, and only when the protocol changes, so that a rerun leaves the tree clean.
Until then, a local journal remembers which protocols were judged. Git, DVC and experiments roll back nothing there.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.pipeline import workspace
from fairtrial.storage import formats
from fairtrial.storage.digests import file_digest
from fairtrial.studies import registry

DIGITS = 12  # of a digest


class RecordedClaim(BaseModel):
    statement: str
    comparisons: list[dict[str, Any]] = []
    arms: dict[str, str] = {}  # a digest of each arm that it reads, under its conditions
    judging: dict[str, Any] = {}  # the other settings that shape its outcome
    parts: list[str] = []  # of a claim that spans trials
    primary: bool = False


class RecordEntry(BaseModel):
    """One line: the whole protocol of a trial, or a claim that spans trials, when it was declared or had results."""

    event: Literal["declared", "judged"]
    of: str  # STUDY.TRIAL, or claims.NAME
    profile: str | None  # None for results that are older than the record, of which nothing is known
    results_existed: bool  # when this protocol was declared
    seeds: list[int] = []
    claims: dict[str, RecordedClaim] = {}
    arms: dict[str, str] = {}  # a digest of each one's settings and own code
    data: str = ""  # a digest of the cohort's settings and of the folds
    found: str = ""  # a digest of the results that lay there then, and so are not this protocol's

    def declares(self) -> dict[str, Any]:
        return self.model_dump(exclude={"event", "results_existed", "found"})


Entries = list[RecordEntry]


def read(path: Path = layout.PROTOCOL) -> Entries:
    entries = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        if not line.strip():
            continue
        try:
            values = json.loads(line)
            formats.require("protocol", values["format"], path)
            entries.append(RecordEntry.model_validate(values))
        except (ValueError, TypeError, KeyError):
            raise UserError(
                f"{path}: line {number} is no entry of a protocol. Restore or remove that line; after a merge, keep "
                "the lines of both sides"
            ) from None
    return entries


def append(path: Path, entries: Iterable[RecordEntry]) -> None:
    version = {"format": formats.VERSIONS["protocol"]}
    text = "".join(
        json.dumps(entry.model_dump(exclude_defaults=True) | version, ensure_ascii=False) + "\n" for entry in entries
    )
    if text and path.exists() and path.read_bytes()[-1:] not in (b"", b"\n"):  # as some editors leave a file
        text = "\n" + text
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text.encode())


def last_declared(record: Entries) -> dict[str, RecordEntry]:
    return {entry.of: entry for entry in record if entry.event == "declared"}


def results_here() -> dict[str, str]:
    """A digest of each trial's results. Git carries these files, so a fresh clone sees the same."""
    files = [file for study in registry.STUDIES for file in sorted((layout.RESULTS / study).glob("*/metrics.json"))]
    return {".".join(file.parts[-3:-1]): file_digest(file)[:DIGITS] for file in files}


def note_results() -> Entries:
    """Add the protocols that have results here to the journal, and return all of it."""
    path = (workspace.origin() or Path()) / layout.JUDGED  # an experiment's copy tells the project that it came from
    journal, declared, seen = read(path), last_declared(read()), []
    for trial, results in results_here().items():
        if trial in declared and declared[trial].found != results:
            seen.append(declared[trial].model_copy(update={"event": "judged", "found": ""}))
        elif trial not in declared and not any(entry.of == trial for entry in journal):
            seen.append(RecordEntry(event="judged", of=trial, profile=None, results_existed=True))
    if new := [entry for entry in seen if entry not in journal]:
        append(path, new)
    return journal + new
