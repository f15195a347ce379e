"""Make reports through a real `transformers serve` with SmolVLM on loopback, and kill the server in mid-stage.

It needs `pip install fastapi uvicorn openai`, and takes a few minutes.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import OperationalError, connect

import httpx
from huggingface_hub import hf_hub_download

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config.errors import UserError
from fairtrial.storage import store
from fairtrial.text.describe import describe
from fairtrial.text.local import local_engine, tiling
from fairtrial.text.server import try_server
from fairtrial.text.settings import Local, Served

WEIGHTS = {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "revision": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"}
ASKED = {"prompt": "What colour is the spot?", "max_new_tokens": 12}
LOCAL = Local(engine="transformers", weights=WEIGHTS, tile=128, batch_size=1, **ASKED)


def small_copy(folder: Path) -> None:
    """SmolVLM with one small tile in place of 17 large ones."""
    from transformers import AutoProcessor

    name, revision = WEIGHTS.values()
    AutoProcessor.from_pretrained(name, revision=revision, **tiling(LOCAL)).save_pretrained(folder)
    for file in ("config.json", "generation_config.json", "model.safetensors"):
        shutil.copyfile(hf_hub_download(name, file, revision=revision), folder / file)


@contextmanager
def serving(model: Path, port: int, log: Path) -> Iterator[None]:
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--device", "cpu", "--dtype", "float32", "--log-level", "info"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    with (
        log.open("a") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=offline, start_new_session=True) as server,
    ):
        try:
            while not _healthy(port):
                assert server.poll() is None, log.read_text()[-3000:]
                time.sleep(0.5)
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def _healthy(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def stored() -> int:
    with suppress(OperationalError), closing(connect(store.Records("reports").path)) as records:
        return records.execute("SELECT count(*) FROM records").fetchone()[0]
    return 0


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ |= {"FAIRTRIAL_ENDPOINT": f"http://127.0.0.1:{port}/v1", "FAIRTRIAL_CONCURRENCY": "2"}
    with store.temporary() as scratch, ThreadPoolExecutor(1) as background:
        small_copy(model := scratch / "model")
        generate(Phantoms(subjects=20, cases_per_subject=1, classes=4), scratch / "cohort")
        cohort, reporter = Cohort.read(scratch / "cohort"), Served(engine="server", model=str(model), **ASKED)
        with serving(model, port, scratch / "first.log"):
            print(try_server(reporter))
            try:
                describe(cohort, reporter.model_copy(update={"model": "other"}))
                sys.exit("FAILED: a wrong model name got reports")
            except UserError as error:
                print(f"A wrong name: {error}")
            stage = background.submit(describe, cohort, reporter)
            while stored() < 6 and not stage.done():
                time.sleep(0.1)
        killed = time.monotonic()
        time.sleep(30)
        before = stored()
        with serving(model, port, scratch / "second.log"):
            down, reports = time.monotonic() - killed, stage.result()
        after = (scratch / "second.log").read_text().count('POST /v1/chat/completions HTTP/1.1" 200')
        print(
            f"{before} reports before the kill, {down:.0f} s without a server, {after} after it, {len(reports)} in all"
        )
        own = [
            text
            for batch in local_engine(LOCAL, LOCAL.prompt)(dict(enumerate(cohort.images)))
            for text, _ in batch.values()
        ]
        print(f"{(reports.text == own).sum()} equal the local engine's; {reports.text.nunique()} are distinct")
    sys.exit(0 if 0 < before < len(reports) == before + after else "FAILED: a report was lost or made twice")


if __name__ == "__main__":
    main()
