"""Bring one file over HTTP: resumed, retried, and checked before it gets its name."""

import base64
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential
from tqdm import tqdm

from fairtrial.cohorts.archives import require_space
from fairtrial.cohorts.settings import Download
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import file_digest

USER_AGENT = "fairtrial (a research tool for medical imaging)"  # Zenodo refuses several libraries' own
ATTEMPTS = 6  # in a row without a new byte
PAUSE = 2.0  # seconds before the second attempt; it doubles each time


class Transient(Exception):
    """A failure that may pass."""


@dataclass(frozen=True)
class Link:
    url: str = field(repr=False)  # it may be signed
    headers: dict[str, str] = field(default_factory=dict, repr=False)


def refusal(status: int, file: Download, advice: str) -> Exception:
    if status in (408, 429) or status >= 500:
        return Transient(f"HTTP {status}")
    hint = advice if status in (401, 403) else "Check its address under `downloads` in params.yaml."
    return UserError(f"{file.name}: the server answered HTTP {status}. {hint}")


def transfer(file: Download, resolve: Callable[[], Link], target: Path, advice: str) -> None:
    """`resolve` runs before each attempt, as signed links expire. `advice` is for a refused request."""
    partial, version = (target.with_name(f".{target.name}.{ending}") for ending in ("part", "version"))
    retrying = Retrying(
        retry=retry_if_exception_type(Transient),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(PAUSE),
        reraise=True,
    )
    while True:
        before = _size(partial)
        try:
            served_md5 = retrying(lambda: _attempt(file, resolve(), partial, version, advice))
            break
        except Transient as error:
            if _size(partial) <= before:
                raise UserError(
                    f"{file.name} could not be downloaded in {ATTEMPTS} attempts; the last gave {error}. "
                    f"Run again to go on from {_size(partial):,} bytes, or put the file at {target} yourself."
                ) from None
    problem = fault(file.model_copy(update={"md5": served_md5, "sha256": None}), partial) if served_md5 else None
    if not problem and file.on_kaggle:
        problem = _unwrap(file, partial)
    problem = problem or fault(file, partial)
    version.unlink(missing_ok=True)
    if problem:
        partial.unlink()
        raise UserError(f"what came for {file.name} {problem}, and was discarded. Check its address, or try again.")
    partial.rename(target)


def _unwrap(file: Download, partial: Path) -> str | None:
    """Kaggle may send a single file inside NAME.zip. Returns why that cannot be unpacked."""
    if not file.path or file.name.endswith(".zip") or not zipfile.is_zipfile(partial):
        return None
    inner = partial.with_suffix(".inner")
    try:
        with zipfile.ZipFile(partial) as archive:
            members = archive.infolist()
            if [Path(member.filename).name for member in members] != [Path(file.path).name]:
                return None  # the file is a zip itself, as .npz and .xlsx files are
            require_space(partial.parent, members[0].file_size, file.name)
            with archive.open(members[0]) as source, inner.open("wb") as out:
                shutil.copyfileobj(source, out)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        inner.unlink(missing_ok=True)
        return f"is a damaged zip ({error})"
    inner.replace(partial)
    return None


def fault(file: Download, path: Path) -> str | None:
    """Why `path` cannot be this file."""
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


def _attempt(file: Download, link: Link, partial: Path, version: Path, advice: str) -> str | None:
    """Add the missing bytes. Returns the MD5 that the server states, if it states one."""
    known = version.read_text() if version.exists() else ""
    # Parts of two versions must not be joined: the server's tag or a checksum has to vouch for the start.
    start = _size(partial) if known or file.sha256 or file.md5 else 0
    headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity", **link.headers}
    if start:
        headers |= {"Range": f"bytes={start}-"} | ({"If-Range": known} if known else {})
    try:
        with httpx.stream("GET", link.url, headers=headers, follow_redirects=True, timeout=60) as response:
            tag = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            span = response.headers.get("Content-Range", "")
            if response.status_code == 416 and span.endswith(f"/{start}"):
                return None  # it was already whole
            resumed = response.status_code == 206
            if response.status_code == 416 or (
                resumed and not (span.startswith(f"bytes {start}-") and known in ("", tag))
            ):
                partial.unlink(missing_ok=True)
                raise Transient("a reply that does not continue the file")
            if not response.is_success:
                raise refusal(response.status_code, file, advice)
            _write(file, response, partial, start if resumed else 0, lambda: version.write_text(tag))
            stated = re.search(r"md5=([\w+/]{22}==)", response.headers.get("x-goog-hash", ""))
            return base64.b64decode(stated[1]).hex() if stated else None
    except httpx.RequestError as error:
        raise Transient(f"{type(error).__name__}: {error}") from None


def _write(file: Download, response: httpx.Response, partial: Path, start: int, opened: Callable[[], object]) -> None:
    coming = int(response.headers.get("Content-Length", 0))
    require_space(partial.parent, coming, file.name)
    print(f"{file.name}: {(start + coming) / 1e6:,.1f} MB" if coming else f"{file.name}: size unknown", flush=True)
    bar = tqdm(desc=file.name, total=start + coming or None, initial=start, unit="B", unit_scale=True, mininterval=1)
    with bar, partial.open("ab" if start else "wb") as out:
        opened()  # only now has any older version's start gone
        for chunk in response.iter_bytes():
            bar.update(out.write(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
