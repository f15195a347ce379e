"""Finished work, kept outside DVC's outputs so that a rerun of a stage costs only what is missing."""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path

from fairtrial.errors import UserError
from fairtrial.fingerprints import file_digest

MANIFEST = "manifest.json"


def root() -> Path:
    return Path(os.environ.get("FAIRTRIAL_STORE") or "data/store")


class Store:
    """Folders named by key. An entry appears whole or not at all, and a damaged one counts as missing."""

    def __init__(self, kind: str) -> None:
        self.folder = root() / kind

    def find(self, key: str) -> Path | None:
        entry = self.folder / key
        if not entry.exists():
            return None
        try:
            if json.loads((entry / MANIFEST).read_bytes()) == _checksums(entry):
                return entry
        except (OSError, ValueError):
            pass
        print(f"warning: {entry} is damaged and will be computed again", file=sys.stderr)
        shutil.rmtree(entry)
        return None

    def once(self, key: str, write: Callable[[Path], object]) -> Path:
        """The entry's folder. If it is missing, `write` first fills a draft, which is then renamed into place."""
        if entry := self.find(key):
            return entry
        entry = self.folder / key
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.folder) as scratch:
            draft = Path(scratch) / key
            draft.mkdir()
            write(draft)
            (draft / MANIFEST).write_text(json.dumps(_checksums(draft)))
            try:
                draft.rename(entry)
            except OSError:
                if not self.find(key):  # else another process finished the same work first
                    raise
        return entry


def _checksums(entry: Path) -> dict[str, str]:
    return {file.name: file_digest(file) for file in sorted(entry.iterdir()) if file.name != MANIFEST}


class Records:
    """Many small values by key, in one SQLite file: a folder each would be too slow for 100,000 reports."""

    def __init__(self, kind: str) -> None:
        self.path = root() / f"{kind}.sqlite"

    def find(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, value FROM records WHERE key = ?"
        return dict(self._run(lambda db: [row for key in set(keys) for row in db.execute(query, (key,))]))

    def add(self, values: Mapping[str, bytes]) -> None:
        """Add all of `values` or none. A stored value is never replaced."""
        self._run(lambda db: list(db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", values.items())))

    def _run(self, work: Callable[[sqlite3.Connection], list[tuple[str, bytes]]]) -> list[tuple[str, bytes]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
                return work(db)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"{self.path}: {error}. If the file is damaged, move it away and run `fairtrial refill`."
            ) from None
