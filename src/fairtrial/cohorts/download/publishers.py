"""Get a public data set. The publisher's client signs in and finds each file; `transfer` brings the bytes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fairtrial.cohorts.download.transfer import Link, Transient, fault, refusal, transfer
from fairtrial.cohorts.settings import Download
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import digest
from fairtrial.storage.store import Store

KAGGLE_TOKEN = (
    "Sign in at https://www.kaggle.com/settings, create an API token, and set KAGGLE_API_TOKEN to it "
    "or save it as ~/.kaggle/access_token."
)
LOCAL_COPY = "If you have a copy, name its parent folder with `fairtrial use PROFILE --data DIR`."


def download(files: Sequence[Download], folder: Path) -> None:
    """Make sure that `folder` holds each file. One that was put there by hand is checked and kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with Store("downloads").holding(digest(str(folder.resolve()))):  # queued experiments share the folder
        _download(files, folder)


def _download(files: Sequence[Download], folder: Path) -> None:
    for file in files:
        target, origin = folder / file.name, folder / f".{file.name}.origin"
        source = digest(file.model_dump(exclude={"gigabytes", "sha256", "md5"}))
        moved = origin.exists() and origin.read_text() != source
        if target.exists():
            problem = fault(file, target)
            if not problem and (file.sha256 or file.md5 or not moved):
                continue
            if not moved:
                raise UserError(f"{target} {problem}. Remove it to download it again. {LOCAL_COPY}")
        if moved:
            (folder / f".{file.name}.part").unlink(missing_ok=True)
        if not target.exists():
            origin.write_text(source)
        resolve = _on_kaggle if file.on_kaggle else _on_hugging_face if file.huggingface else _on_the_web
        transfer(file, partial(resolve, file), target, _advice(file))
        origin.write_text(source)


def _advice(file: Download) -> str:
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


def _on_the_web(file: Download) -> Link:
    return Link(str(file.url))


def _on_hugging_face(file: Download) -> Link:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.utils import build_hf_headers

    options: dict[str, Any] = {"repo_type": "dataset", "revision": file.revision, "endpoint": file.endpoint}
    url = hf_hub_url(str(file.huggingface), file.path or file.name, **options)
    try:
        location = get_hf_file_metadata(url, endpoint=file.endpoint).location
    except Exception as error:  # the client has changed its HTTP library, and so its exceptions, between versions
        raise _translated(error, file) from None
    return Link(location, build_hf_headers() if urlsplit(location).netloc == urlsplit(url).netloc else {})


def kaggle_credentials() -> Any:
    from kagglehub.config import get_kaggle_credentials

    try:
        if credentials := get_kaggle_credentials():
            return credentials
    except ValueError as error:
        raise UserError(f"{error}. {KAGGLE_TOKEN}") from None
    raise UserError(f"no Kaggle token is set. {KAGGLE_TOKEN} {LOCAL_COPY}")


def _on_kaggle(file: Download) -> Link:
    from kagglesdk import KaggleClient
    from kagglesdk.competitions.types import competition_api_service as competitions
    from kagglesdk.datasets.types.dataset_api_service import ApiDownloadDatasetRequest

    account = kaggle_credentials()
    client = KaggleClient(username=account.username, password=account.key, api_token=account.api_key)
    if file.endpoint:
        client.http_client()._endpoint = file.endpoint.rstrip("/")  # the client has no option for it
    request: Any
    if file.kaggle_dataset:
        request, call = ApiDownloadDatasetRequest(), client.datasets.dataset_api_client.download_dataset
        request.owner_slug, request.dataset_slug = file.kaggle_dataset.split("/")
    else:
        api = client.competitions.competition_api_client
        request = competitions.ApiDownloadDataFileRequest() if file.path else competitions.ApiDownloadDataFilesRequest()
        request.competition_name = file.kaggle_competition
        call = api.download_data_file if file.path else api.download_data_files
    if file.path:
        request.file_name = file.path
    try:
        with client, call(request) as response:  # it has followed the redirect, and read no body yet
            if not response.history:
                raise UserError(f"{file.name}: Kaggle sent a web page in place of a link. {_advice(file)}")
            return Link(response.url)
    except OSError as error:
        raise _translated(error, file) from None


def _translated(error: Exception, file: Download) -> Exception:
    """A client's failure as one to retry, or one for the user. Its text may hold a signed link, so it is left out."""
    if (response := getattr(error, "response", None)) is not None:
        return refusal(response.status_code, file, _advice(file))
    return Transient(type(error).__name__)
