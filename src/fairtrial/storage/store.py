"""Finished work, kept outside DVC's outputs so that a rerun of a stage costs only what is missing."""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import remembered_digest

T = TypeVar("T")
MANIFEST = "manifest.json"
PATIENCE = 120.0  # seconds between notices while waiting for a lock


def root() -> Path:
    return Path(os.environ.get("FAIRTRIAL_STORE") or "data/store")


@contextmanager
def temporary() -> Iterator[Path]:
    """An empty store in place of the user's, for work that must leave nothing behind."""
    before = os.environ.get("FAIRTRIAL_STORE", "")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FAIRTRIAL_STORE"] = folder
        try:
            yield Path(folder)
        finally:
            os.environ["FAIRTRIAL_STORE"] = before


@contextmanager
def scratch() -> Iterator[Path]:
    """A private folder on the store's disk, which workers share. The system's scratch folder is often small."""
    root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=root().resolve()) as folder:
        yield Path(folder)


class Store:
    """Folders named by key. An entry appears whole or not at all, and a damaged one counts as missing."""

    def __init__(self, kind: str) -> None:
        self.folder = root() / kind

    def find(self, key: str) -> Path | None:
        entry = self.folder / key
        if not entry.exists():
            return None
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
            listed = json.loads((entry / MANIFEST).read_bytes())
            if listed == _manifest(entry, listed["files"]):  # any other file is the system's, such as .DS_Store
                with suppress(OSError):  # a teammate's entry
                    os.utime(entry)  # `fairtrial prune` goes by the last use
                return entry
        print(f"warning: {entry} is damaged and will be computed again", file=sys.stderr)
        shutil.rmtree(entry, ignore_errors=True)
        return None

    def once(self, key: str, write: Callable[[Path], object]) -> Path:
        """The entry's folder. If it is missing, `write` first fills a draft, which is then renamed into place."""
        if entry := self.find(key):
            return entry
        with self.holding(key):  # workers that need the same parent wait for the first
            return self.find(key) or self._fill(key, write)

    @contextmanager
    def holding(self, key: str) -> Iterator[None]:
        """Hold the lock, and say so while another process has it."""
        lock = self.lock(key)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=PATIENCE)
            except Timeout:
                print(f"waiting for another process that works on {self.folder / key}", file=sys.stderr, flush=True)
        try:
            yield
        finally:
            lock.release()

    def lock(self, key: str) -> BaseFileLock:
        """It ends with its process, however that ends."""
        (self.folder / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".locks" / key)

    def _fill(self, key: str, write: Callable[[Path], object]) -> Path:
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.folder) as scratch:
            draft = Path(scratch) / key
            draft.mkdir()
            write(draft)
            (draft / MANIFEST).write_text(json.dumps(_manifest(draft, [file.name for file in draft.iterdir()])))
            try:
                draft.rename(self.folder / key)
            except OSError:
                if not self.find(key):  # else a machine that cannot see the lock finished first
                    raise
        return self.folder / key


def _manifest(entry: Path, names: Iterable[str]) -> dict[str, object]:
    return {"key": entry.name, "files": {name: remembered_digest(entry / name) for name in sorted(names)}}


class Records:
    """Many small values by key, in one SQLite file: a folder each would be too slow for 100,000 reports."""

    def __init__(self, kind: str) -> None:
        self.path = root() / f"{kind}.sqlite"

    def find(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, value, crc FROM records WHERE key = ?"
        rows = self._run(lambda db: [row for key in set(keys) for row in db.execute(query, (key,))])
        whole = {key: value for key, value, crc in rows if isinstance(value, bytes) and crc == _crc(key, value)}
        if damaged := [(key,) for key, _, _ in rows if key not in whole]:
            print(f"warning: {len(damaged)} damaged values in {self.path} will be made again", file=sys.stderr)
            self._run(lambda db: db.executemany("DELETE FROM records WHERE key = ?", damaged))
        return whole

    def add(self, values: Mapping[str, bytes]) -> None:
        """Add all of `values` or none. A stored value is never replaced."""
        rows = [(key, value, _crc(key, value)) for key, value in values.items()]
        self._run(lambda db: db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows))

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB, crc INTEGER)")
                return work(db)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"{self.path}: {error}. If the file is damaged, move it away and run `fairtrial refill`."
            ) from None


def _crc(key: str, value: bytes) -> int:
    return zlib.crc32(key.encode() + value)
