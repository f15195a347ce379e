import errno
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest import mock

import pytest
from helpers import fairtrial

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.storage import digests, store
from fairtrial.storage.digests import digest
from fairtrial.storage.run_records import write_record


def entry(key, kind="runs"):
    return store.Store(kind).once(key, lambda draft: (draft / "file").write_text(key))


def test_an_entry_under_another_key_is_not_trusted():
    entry("first").rename(store.root() / "runs/second")
    assert (entry("second") / "file").read_text() == "second"


def test_a_file_that_the_system_leaves_in_an_entry_does_no_harm():
    (entry("first") / ".DS_Store").write_text("a folder's view")
    assert store.Store("runs").find("first")


def test_an_entry_is_hashed_once_until_it_is_written_to(monkeypatch):
    file, hashed = entry("first") / "file", mock.Mock(wraps=digests.file_digest)
    os.utime(file, (0, 0))
    monkeypatch.setattr(digests, "file_digest", hashed)
    assert store.Store("runs").find("first") and store.Store("runs").find("first") and hashed.call_count == 1
    file.write_text("fir5t")
    assert store.Store("runs").find("first") is None


def test_a_damaged_record_counts_as_missing_and_a_damaged_file_is_named():
    records = store.Records("reports")
    records.add({"a": b"one", "b": b"two"})
    with closing(sqlite3.connect(records.path)) as db, db:
        db.execute("UPDATE records SET value = ? WHERE key = 'a'", (b"onf",))
    assert records.find("ab") == {"b": b"two"}
    records.add({"a": b"one"})
    assert records.find("a") == {"a": b"one"}
    records.path.write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match="fairtrial refill"):
        records.find("a")


@pytest.mark.parametrize(
    "write",
    [
        "from fairtrial.storage.arrays import create_array as c; write = lambda d: c(d / 'a.npy', 'f4', (10**6,))",
        "from fairtrial.storage.arrays import save_arrays as s; write = lambda d: s({'a': np.ones(10**6)}, d / 'a')",
    ],
)
def test_a_disk_that_refuses_a_write_gives_a_message_and_no_entry(write):
    script = f"""
import resource, numpy as np
from fairtrial.config import errors
from fairtrial.storage import store
{write}
resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
with errors.exit_on_user_error():
    store.Store("runs").once("key", write)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and os.strerror(errno.EFBIG) in done.stderr and "Traceback" not in done.stderr
    assert store.Store("runs").find("key") is None


def test_prune_keeps_current_and_recently_used_entries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := layout.RUNS / "study/trial").mkdir(parents=True)
    current, used, old, trunk, encoder = map(digest, range(5))
    runs = [{"key": current, "about": {"encoders": [encoder]}}]
    write_record(folder, {"runs": runs, "finals": [{"key": "final", "about": {}}]})
    final = digest("final", "weights")  # of a model that was saved after cross-validation
    for path in (
        entry(final),
        entry(current),
        entry(used),
        entry(old),
        entry(trunk, "features"),
        entry(encoder, "features"),
    ):
        os.utime(path, (0, 0))
    entry(used)
    assert "Would remove 2 entries" in fairtrial("prune", "--dry-run")
    assert "Removed 2 entries" in fairtrial("prune")
    assert {path.name for path in store.root().glob("*/[!.]*")} == {final, current, used, encoder}
