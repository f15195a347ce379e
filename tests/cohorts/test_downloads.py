"""Each downloader through its real client, against a server on 127.0.0.1."""

import base64
import hashlib
import io
import json
import shutil
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from fairtrial.cohorts import archives
from fairtrial.cohorts.download import checksums, publishers, transfer
from fairtrial.cohorts.download.transfer import download
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Download
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


NOISE = np.random.default_rng(0).bytes(300_000)
BODY = zipped(noise=NOISE)
PAGE = b"\n<!DOCTYPE html><html>Sign in</html>"
SHA256 = hashlib.sha256(BODY).hexdigest()


class Publisher(BaseHTTPRequestHandler):
    """Kaggle's and Hugging Face's APIs redirect to /blob. `api` and `blob` list the faults of the next requests."""

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("GetDataset"):
            return self.reply(200, b'{"currentVersionNumber": 1}', Content_Type="application/json")
        self.server.calls.append((self.path, request, self.headers["Authorization"]))
        self.redirect()

    def do_HEAD(self):
        self.server.calls.append((self.path, None, self.headers["Authorization"]))
        self.redirect(X_Repo_Commit="0" * 40, X_Linked_Etag=SHA256, X_Linked_Size=len(self.server.body))

    def redirect(self, **headers):
        if self.server.api:
            return self.reply(self.server.api.pop(0))
        self.reply(302, Location=f"{self.server.storage}/{self.server.blob_name}", **headers)

    def do_GET(self):
        server = self.server.state
        # To resume, Kaggle's client opens the whole file, reads none of it, and then asks for the rest.
        by_kaggle = self.headers["User-Agent"].startswith("kagglehub")
        only_opened = by_kaggle and bool(server.starts) and any(server.folder.glob("*/.*.draft/**/set.zip"))
        fault = server.blob.pop(0) if server.blob and (not only_opened or isinstance(server.blob[0], int)) else None
        if isinstance(fault, int):
            return self.reply(fault)
        if fault == "stall":
            return server.ended.wait()
        body = server.body
        tag = f'"{hashlib.md5(body).hexdigest()}"'
        fresh = fault != "no ranges" and self.headers.get("If-Range", tag) == tag
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if fresh else 0
        server.starts += [start] * (not only_opened)
        server.tokens.append(self.headers["Authorization"])
        headers = {"ETag": tag, "Accept_Ranges": "bytes", "Content_Length": len(body) - start, **server.extra}
        if start:
            headers["Content_Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        self.reply(206 if start else 200, body[start : start + 100_000 if fault == "cut" else None], **headers)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setattr("time.sleep", lambda _: None)  # the clients pause between attempts too
    monkeypatch.setattr("kagglehub.clients.CHUNK_SIZE", 50_000)
    monkeypatch.setattr("huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE", 50_000)
    monkeypatch.setattr(transfer, "ATTEMPTS", 2)
    for name, value in {"KAGGLE_API_TOKEN": "secret", "HF_TOKEN": "secret", "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    api, storage = (ThreadingHTTPServer(("127.0.0.1", 0), Publisher) for _ in range(2))
    api.address, api.storage = (f"http://127.0.0.1:{one.server_port}" for one in (api, storage))
    vars(api).update(api=[], blob=[], calls=[], starts=[], tokens=[], extra={}, body=BODY, blob_name="blob")
    api.ended, api.folder = threading.Event(), tmp_path
    monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: api.address)
    storage.state = api
    for one in (api, storage):
        threading.Thread(target=one.serve_forever, args=(0.01,), daemon=True).start()
    yield api
    api.ended.set()
    for one in (api, storage):
        one.shutdown()
        one.server_close()


def described(kind, server, **more):
    source = {"url": f"{server.storage}/blob"} if kind == "url" else {kind: "owner/set", "path": "set.zip"}
    source |= {"huggingface": {"endpoint": server.address}, "kaggle_competition": {kind: "set"}}.get(kind, {})
    return Download(**{"name": "set.zip", **source, **more})


@pytest.fixture(params=["url", "huggingface", "kaggle_competition", "kaggle_dataset"])
def get(request, server, tmp_path):
    def get(**more):
        download([described(request.param, server, **more)], tmp_path / "raw")
        return (tmp_path / "raw/set.zip").read_bytes()

    get.kind = request.param
    return get


def test_a_cut_connection_is_resumed_for_as_long_as_it_gains(get, server):
    server.blob += ["cut", 429 if get.kind == "huggingface" else 503, "cut", "cut"]
    server.api += [503] * (get.kind != "url")
    assert get(sha256=SHA256) == BODY
    assert server.starts == [0, 100_000, 200_000, 300_000]
    assert {token for _, _, token in server.calls} <= {"Bearer secret"} and set(server.tokens) == {None}
    server.starts.clear()
    assert get(sha256=SHA256) == BODY and not server.starts


def test_a_busy_server_is_given_up_and_the_next_run_goes_on(get, server, tmp_path):
    server.blob += ["cut", *[503] * 30]
    resumes = get.kind != "huggingface"
    with pytest.raises(UserError, match=rf"HTTP 503\. Run again to go on from 0\.{int(resumes)} MB"):
        get()
    assert not (tmp_path / "raw/set.zip").exists()
    server.blob.clear()
    assert get() == BODY and server.starts == [0, 100_000 * resumes]


def test_a_refusal_is_not_retried_and_gives_the_steps(get, server):
    (faults := server.blob if get.kind == "url" else server.api).extend([403, 403])
    steps = {"url": "--data DIR", "huggingface": "set HF_TOKEN", "kaggle_competition": "competitions/set/rules"}
    with pytest.raises(UserError, match=f"HTTP 403.*{steps.get(get.kind, 'KAGGLE_API_TOKEN')}") as error:
        get()
    assert faults == [403] and "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("body", "checksum", "message"),
    [(BODY, "0" * 64, "wrong checksum"), (PAGE, None, "web page"), (BODY[:-30], None, "no whole zip")],
    ids=["other file", "page", "cut zip"],
)
def test_a_wrong_file_never_gets_its_name(get, server, tmp_path, body, checksum, message):
    server.body = body
    with pytest.raises(UserError, match=message):
        get(sha256=checksum)
    assert not list((tmp_path / "raw").iterdir())


@pytest.mark.parametrize("change", ["no ranges", "new version"])
def test_parts_are_never_joined_wrongly(server, tmp_path, change):
    server.blob += ["cut", 404]
    with pytest.raises(UserError, match="HTTP 404"):
        download([described("url", server)], tmp_path)
    server.blob, server.body = ([change], BODY) if change == "no ranges" else ([], zipped(other=b"x" * 200_000))
    download([described("url", server)], tmp_path)
    assert (tmp_path / "set.zip").read_bytes() == server.body


@pytest.mark.parametrize("get", ["url", "kaggle_dataset"], indirect=True)
def test_a_stalled_connection_is_given_up(get, server, monkeypatch):
    monkeypatch.setattr(publishers, "TIMEOUT", 0.05)
    server.blob += ["stall", "stall"]
    with pytest.raises(UserError, match="the last gave ReadTimeout"):
        get()


def test_kaggle_is_asked_for_the_right_things_and_its_md5_counts(server, tmp_path):
    files = [
        described("kaggle_competition", server, name="all", path=None),
        described("kaggle_dataset", server, name="a", path="b.csv"),
    ]
    download(files, tmp_path / "raw")
    assert [(path.rsplit("/")[-1], request) for path, request, _ in server.calls] == [
        ("DownloadDataFiles", {"competitionName": "set"}),
        (
            "DownloadDataset",
            {"ownerSlug": "owner", "datasetSlug": "set", "fileName": "b.csv", "datasetVersionNumber": 1},
        ),
    ]
    assert (tmp_path / "raw/all/noise").read_bytes() == NOISE
    assert sorted(path.name for path in (tmp_path / "raw").iterdir()) == [".a.origin", ".all.origin", "a", "all"]
    server.extra = {"x-goog-hash": f"crc32c=AAAA, md5={base64.b64encode(bytes(16)).decode()}"}
    with pytest.raises(UserError, match="DataCorruptionError"):
        download(files, tmp_path / "again")
    server.extra, server.body = {}, PAGE
    with pytest.raises(UserError, match=r"what came for all is unusable.*discarded"):
        download(files, tmp_path / "again")
    assert not list((tmp_path / "again").iterdir())


@pytest.mark.parametrize(("key", "value"), [("md5", "0" * 32), ("endpoint", "http://127.0.0.1")])
def test_what_kaggles_client_cannot_do_is_refused(key, value):
    with pytest.raises(UserError, match=f"`{key}`"):
        parse(Download, {"name": "a", "kaggle_dataset": "a/b", key: value}, "downloads")


def test_a_missing_kaggle_token_gives_the_steps(server, tmp_path, monkeypatch):
    for name in ("KAGGLE_API_TOKEN", "KAGGLE_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path))
    with pytest.raises(UserError, match=r"no Kaggle token.*kaggle\.com/settings"):
        download([described("kaggle_competition", server)], tmp_path)
    assert not server.calls


def test_free_space_is_checked_first(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"set\.zip needs .* GB free"):
        download([described("url", server)], tmp_path)
    with pytest.raises(UserError, match=r"all needs 8\.00 GB"):
        download([described("kaggle_dataset", server, name="all", path=None, gigabytes=4)], tmp_path)
    assert not server.calls


def test_a_file_placed_by_hand_is_checked_and_never_removed(server, tmp_path):
    (tmp_path / "set.zip").write_bytes(zipped(mine=b""))
    with pytest.raises(UserError, match=r"wrong checksum.*Remove it"):
        download([described("url", server, sha256=SHA256)], tmp_path)
    download([described("url", server)], tmp_path)
    assert (tmp_path / "set.zip").read_bytes() == zipped(mine=b"") and not server.starts


def test_a_new_address_is_downloaded_again(server, tmp_path):
    download([described("url", server)], tmp_path)
    server.body = zipped(second=b"edition")
    download([described("url", server, url=f"{server.storage}/blob?2")], tmp_path)
    assert (tmp_path / "set.zip").read_bytes() == server.body


def test_prepare_gets_lost_files_again_and_notices_a_change(server, tmp_path):
    files, raw, record = [described("url", server)], tmp_path / "raw", tmp_path / "set.json"
    download(files, raw)
    checksums.record(raw, record, files)
    shutil.rmtree(raw)
    assert (checksums.raw_folder(record) / "set.zip").read_bytes() == BODY
    shutil.rmtree(raw)
    server.body = zipped(second=b"edition")
    with pytest.raises(UserError, match="differs from its checksums"), checksums.as_recorded(record):
        pass


def test_zips_within_zips_are_read_and_the_folder_stays_as_it_was(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    (raw / "all.zip").write_bytes(
        zipped(**{"a/labels.csv.zip": zipped(**{"labels.csv": b"1"}), "b.txt": b"zipped", "c\\d": b"2"})
    )
    (raw / "b.txt").write_text("loose")
    with archives.opened(Folder(raw)) as folder:
        assert (labels := folder.require("a/labels.csv")).read_text() == "1"
        assert folder.require("b.txt").read_text() == "loose" and folder.require("c/d").read_text() == "2"
    assert sorted(path.name for path in raw.iterdir()) == ["all.zip", "b.txt"] and not labels.exists()


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{}/out", "..\\out", "C:/out"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    (tmp_path / "bad.zip").write_bytes(zipped(**{"first": b"", name.format(tmp_path): b"x"}))
    written = archives.unpack(tmp_path / "bad.zip", tmp_path / "inside")
    assert written and all(file.resolve().is_relative_to(tmp_path / "inside") for file in written)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.zip", "inside"]


@pytest.mark.parametrize("name", ["labels.csv", "arrays.npz"])
def test_kaggles_wrapper_around_one_file_is_taken_off_and_no_other_zip_is_opened(server, tmp_path, name):
    content = b"a,b\n1,2\n" if name.endswith("csv") else zipped(**{"images.npy": b"x"})
    server.body = zipped(**{name: content}) if name.endswith("csv") else content
    server.blob_name = name + ".zip" * name.endswith("csv")
    server.extra["x-goog-hash"] = "md5=" + base64.b64encode(hashlib.md5(server.body).digest()).decode()
    file = described("kaggle_dataset", server, name=name, path=name, sha256=hashlib.sha256(content).hexdigest())
    download([file], tmp_path / "set")
    assert (tmp_path / "set" / name).read_bytes() == content
