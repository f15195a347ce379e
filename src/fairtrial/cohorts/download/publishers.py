"""One attempt to bring a file from Kaggle, Hugging Face or a plain address into a draft folder.

Each function returns what it brought, and goes on from what an earlier attempt left in the folder if it can.
"""

import os
from functools import partialmethod
from pathlib import Path
from unittest.mock import patch

from tqdm import tqdm

from fairtrial.cohorts.archives import require_space
from fairtrial.cohorts.settings import Download
from fairtrial.config.errors import UserError

TIMEOUT = 60  # seconds without a byte. Hugging Face's client has its own
USER_AGENT = "fairtrial (a research tool for medical imaging)"  # Zenodo refuses several libraries' own
KAGGLE_TOKEN = (
    "Sign in at https://www.kaggle.com/settings, create an API token, and set KAGGLE_API_TOKEN to it "
    "or save it as ~/.kaggle/access_token."
)
LOCAL_COPY = "If you have a copy, name its parent folder with `fairtrial use PROFILE --data DIR`."


def from_hugging_face(file: Download, draft: Path) -> Path:
    from huggingface_hub import hf_hub_download

    found = hf_hub_download(
        str(file.huggingface),
        file.path or file.name,
        repo_type="dataset",
        revision=file.revision,
        endpoint=file.endpoint,
        local_dir=draft,
    )
    return Path(found)


def from_kaggle(file: Download, draft: Path) -> Path:
    """Without a `path`, the result is a folder: the client unpacks a whole data set."""
    import kagglehub
    from requests import Session

    require_kaggle_token()
    download = kagglehub.dataset_download if file.kaggle_dataset else kagglehub.competition_download
    # The client resumes only in its cache, and in a hosted notebook it would hand out a read-only mount instead.
    environment = {"KAGGLEHUB_CACHE": str(draft), "DISABLE_KAGGLE_CACHE": "1", "DISABLE_COLAB_CACHE": "1"}
    # It has no option for a timeout, and would wait for ever on a stalled connection.
    with (
        patch.dict(os.environ, environment),
        patch.object(Session, "send", partialmethod(Session.send, timeout=TIMEOUT)),
    ):
        return Path(download(str(file.kaggle_dataset or file.kaggle_competition), file.path))


def require_kaggle_token() -> None:
    from kagglehub.config import get_kaggle_credentials

    try:
        if not get_kaggle_credentials():
            raise UserError(f"no Kaggle token is set. {KAGGLE_TOKEN} {LOCAL_COPY}")
    except ValueError as error:
        raise UserError(f"{error}. {KAGGLE_TOKEN}") from None


def from_url(file: Download, draft: Path) -> Path:
    import httpx

    part, version = draft / "part", draft / "version"
    known = version.read_text() if version.exists() else ""
    headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
    # Parts of two versions must not be joined: the server's tag or a checksum has to vouch for the start.
    start = part.stat().st_size if part.exists() and (known or file.sha256 or file.md5) else 0
    if start:
        headers |= {"Range": f"bytes={start}-"} | ({"If-Range": known} if known else {})
    with httpx.stream("GET", str(file.url), headers=headers, follow_redirects=True, timeout=TIMEOUT) as response:
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
        span, status = response.headers.get("Content-Range", ""), response.status_code
        if status == 416 and span.endswith(f"/{start}"):
            return part  # it was already whole
        if status == 416 or (status == 206 and not (span.startswith(f"bytes {start}-") and known in ("", tag))):
            part.unlink(missing_ok=True)
            raise httpx.RemoteProtocolError("the reply does not continue the file")
        response.raise_for_status()
        start, coming = start if status == 206 else 0, int(response.headers.get("Content-Length", 0))
        require_space(draft, coming, file.name)
        bar = tqdm(desc=file.name, total=start + coming, initial=start, unit="B", unit_scale=True, mininterval=1)
        with bar, part.open("ab" if start else "wb") as out:
            version.write_text(tag)  # only now has any older version's start gone
            for chunk in response.iter_bytes():
                bar.update(out.write(chunk))
    return part


def how_to_get_access(file: Download) -> str:
    if slug := file.kaggle_competition:
        return (
            f"Accept the rules at https://www.kaggle.com/competitions/{slug}/rules, which needs a verified phone "
            f"number. If you have, the token is at fault. {KAGGLE_TOKEN}"
        )
    if file.huggingface:
        return (
            f"Sign in at https://huggingface.co/datasets/{file.huggingface}, accept its terms, create a token at "
            "https://huggingface.co/settings/tokens, and set HF_TOKEN to it."
        )
    return KAGGLE_TOKEN if file.on_kaggle else f"The publisher may have moved or closed it. {LOCAL_COPY}"
