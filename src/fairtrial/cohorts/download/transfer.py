"""Download a data set's files: each is retried, and checked before it gets its name."""

import re
import shutil
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from fairtrial.cohorts.archives import require_space
from fairtrial.cohorts.download import publishers
from fairtrial.cohorts.settings import Download
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import digest, file_digest
from fairtrial.storage.store import Store

ATTEMPTS = 6  # in a row without a new byte
PAUSE = 2.0  # seconds before the next attempt; it doubles each time
CHECK_ADDRESS = "Check its address under `downloads` in params.yaml."


def download(files: Sequence[Download], folder: Path, *, check_present: bool = True) -> None:
    """Make sure that `folder` holds each file. One that was put there by hand is checked and kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with Store("downloads").holding(digest(str(folder.resolve()))):  # queued experiments share the folder
        for file in files:
            _provide(file, folder / file.name, check_present)


def _provide(file: Download, target: Path, check_present: bool) -> None:
    origin, draft = (target.with_name(f".{file.name}.{ending}") for ending in ("origin", "draft"))
    address = digest(file.model_dump(exclude={"gigabytes", "sha256", "md5"}))
    moved = origin.exists() and origin.read_text() != address
    if target.exists():
        problem = _fault(file, target) if check_present or moved else None
        if not problem and (file.sha256 or file.md5 or not moved):
            return
        if not moved:
            raise UserError(f"{target} {problem}. Remove it to download it again. {publishers.LOCAL_COPY}")
    if not (draft / address).exists():  # else an earlier run has begun it
        shutil.rmtree(draft, ignore_errors=True)
        # Kaggle's client unpacks a whole data set beside its zip.
        require_space(target.parent, (file.gigabytes or 0) * (2e9 if file.is_folder else 1e9), file.name)
        (draft / address).mkdir(parents=True)
    try:
        brought = _retried(file, draft / address, target)
        problem = _fault(file, brought)
    except (ValueError, zipfile.BadZipFile) as error:
        problem = f"is unusable ({error})"
    if problem:
        shutil.rmtree(draft)
        raise UserError(f"what came for {file.name} {problem}, and was discarded. {CHECK_ADDRESS}")
    if target.exists():
        target.rename(draft / "replaced")
    brought.rename(target)
    origin.write_text(address)
    shutil.rmtree(draft)


def _retried(file: Download, draft: Path, target: Path) -> Path:
    bring = publishers.from_hugging_face if file.huggingface else publishers.from_url
    bring = publishers.from_kaggle if file.on_kaggle else bring
    failures, most = 0, _size(draft)
    while True:
        try:
            return bring(file, draft)
        except Exception as error:  # each client has failures of its own
            cause = _passing_cause(error, file)
        size = _size(draft)
        failures, most = 0 if size > most else failures + 1, max(size, most)
        if failures == ATTEMPTS:
            raise UserError(
                f"{file.name} could not be downloaded in {ATTEMPTS} attempts; the last gave {cause}. "
                f"Run again to go on from {size / 1e6:,.1f} MB, or put it at {target} yourself."
            )
        time.sleep(PAUSE * 2**failures)


def _passing_cause(error: Exception, file: Download) -> str:
    """Names a failure that may pass, and raises any other. Its own text may hold a signed link, so it is left out."""
    for failure in (error, error.__cause__):
        if (response := getattr(failure, "response", None)) is not None:
            if (status := response.status_code) in (408, 429) or status >= 500:
                return f"HTTP {status}"
            hint = publishers.how_to_get_access(file) if status in (401, 403) else CHECK_ADDRESS
            raise UserError(f"{file.name}: the server answered HTTP {status}. {hint}") from None
    # Of the system's errors, those of the disk have a number. The clients' network errors have none.
    if error.errno if isinstance(error, OSError) else isinstance(error, UserError | ValueError | zipfile.BadZipFile):
        raise error
    return type(error).__name__


def _fault(file: Download, path: Path) -> str | None:
    """Why `path` cannot be this file."""
    if path.is_dir():
        return None if any(path.iterdir()) else "is empty"
    with path.open("rb") as opened:
        start = opened.read(512)
    if not start or re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml)", start):
        return "is a web page, such as a login or an error page" if start else "is empty"
    for algorithm, expected in (("sha256", file.sha256), ("md5", file.md5)):
        if expected and (found := file_digest(path, algorithm)) != expected:
            return f"has the wrong checksum ({algorithm} {found}, not {expected})"
    if file.name.endswith((".zip", ".npz")) and not zipfile.is_zipfile(path):
        return "is no whole zip archive"
    return None


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
