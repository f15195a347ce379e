"""Reports from an OpenAI-compatible chat server, such as vLLM."""

import base64
import io
import shlex
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx
import numpy as np
from PIL import Image

from fairtrial.config.errors import UserError
from fairtrial.text.endpoint import Endpoint
from fairtrial.text.settings import Served

ADVICE = {
    400: "The request does not suit the model: check its context length, and that it takes images",
    401: "Set FAIRTRIAL_API_KEY to the server's key",
    403: "The key in FAIRTRIAL_API_KEY may not use this model",
    404: "Check the model's name, and that FAIRTRIAL_ENDPOINT ends in /v1",
}
LONGEST_PAUSE = 60.0
KNOCK = 3.0  # seconds between tries while the server is down
NOTICE = 60.0  # and between the lines that say so


class _Transient(Exception):
    def __init__(self, cause: str, pause: float | None = None, *, down: bool = False) -> None:
        super().__init__(cause)
        self.pause, self.down = pause, down


def server_engine(reporter: Served, prompt: str) -> Any:
    return partial(_write, Endpoint.from_environment(), reporter, prompt)


def _write(
    endpoint: Endpoint, reporter: Served, prompt: str, images: Mapping[str, np.ndarray]
) -> Iterator[dict[str, tuple[str, str]]]:
    waiting, failure = list(images)[::-1], None
    running: dict[Future[tuple[str, str]], str] = {}
    with ThreadPoolExecutor(endpoint.concurrency) as pool, closing(Connection(endpoint, reporter)) as connection:
        # After a failure nothing new starts, and replies on their way are still stored.
        while running or (waiting and not failure):
            while waiting and not failure and len(running) < endpoint.concurrency:
                key = waiting.pop()
                running[pool.submit(connection.ask, prompt, images[key])] = key
            replies = {}  # all that came in the meantime are stored at once: a commit for each would cap the rate
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                if error := future.exception():
                    failure = failure or error
                    connection.given_up.set()
                else:
                    replies[key] = future.result()
            yield replies
    if failure:
        raise failure


def try_server(reporter: Served) -> str:
    """Ask the server for its models and for one report, of a drawn picture. Returns what a user should read."""
    endpoint = replace(Endpoint.from_environment(), attempts=1, wait=0)
    picture = np.full((224, 224, 3), 255, np.uint8)
    picture[64:160, 64:160] = (200, 30, 30)
    with closing(Connection(endpoint, reporter)) as connection:
        try:
            connection.require_model()
            text, _ = connection.post(reporter.prompt_for(["square", "circle"]), picture)
        except _Transient as error:
            raise UserError(f"the report server does not answer ({error}). {how_to_serve(reporter)}") from None
    return f"The server has {reporter.served_name}. Of a drawn red square, it says: {text[:200]!r}"


def how_to_serve(reporter: Served) -> str:
    pinned = []
    if revision := reporter.revision:
        pinned = ["--revision", revision, "--tokenizer-revision", revision, "--served-model-name", reporter.served_name]
    # By default vLLM takes a model's own settings, such as a penalty on repetition, which a report's key does not hold.
    greedy = ["--generation-config", "vllm"]
    command = shlex.join(["vllm", "serve", reporter.model, *pinned, "--host", "127.0.0.1", *greedy])
    return f"Start it with `{command}`: see the manual's 'Serving with vLLM'."


class Connection:
    """Shared by all requests of a stage."""

    def __init__(self, endpoint: Endpoint, reporter: Served) -> None:
        self.endpoint, self.reporter = endpoint, reporter
        self.given_up = threading.Event()
        self._noticed = -NOTICE
        headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        # No redirects and no proxy from the environment: either could send an image somewhere else.
        transport = httpx.HTTPTransport(limits=httpx.Limits(max_connections=endpoint.concurrency))
        self.client = httpx.Client(
            headers=headers, timeout=endpoint.timeout, transport=transport, follow_redirects=False
        )

    def close(self) -> None:
        self.given_up.set()
        self.client.close()

    def ask(self, prompt: str, image: np.ndarray) -> tuple[str, str]:
        """The text and its finish reason. Tries while the server is down do not count as attempts."""
        attempts, waited = 0, 0.0
        while True:
            started = time.monotonic()
            try:
                return self.post(prompt, image)
            except _Transient as error:
                fault = error
            if fault.down and waited < self.endpoint.wait:
                self._say_waiting(fault, self.endpoint.wait - waited)
                self.given_up.wait(KNOCK)
                waited += time.monotonic() - started
            elif (attempts := attempts + 1) < self.endpoint.attempts and not (fault.down and waited):
                self.given_up.wait(
                    min(LONGEST_PAUSE, 0.5 * 2 ** (attempts - 1) if fault.pause is None else fault.pause)
                )
            else:
                break
            if self.given_up.is_set():
                break
        what = f"was down for {waited:.0f} s (FAIRTRIAL_WAIT)" if fault.down and waited else f"failed {attempts} times"
        raise UserError(
            f"the report server {what}, last with {fault}. Finished reports are stored: run again to go on."
        )

    def _say_waiting(self, fault: _Transient, left: float) -> None:
        if time.monotonic() - self._noticed >= NOTICE:
            self._noticed = time.monotonic()
            print(f"the report server is down ({fault}); waiting up to {left:.0f} s more", file=sys.stderr, flush=True)

    def require_model(self) -> None:
        """Raise if the server lists its models, and the reporter's is not among them."""
        names = []
        with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError):
            listing = self.client.get(self.endpoint.url.removesuffix("chat/completions") + "models")
            names = [str(model["id"]) for model in listing.json()["data"]]
        if names and not {self.reporter.served_name, f"{self.reporter.served_name}@main"} & set(names):
            raise UserError(
                f"the report server has {', '.join(names[:10])}, and not {self.reporter.served_name}. "
                f"Change the reporter's `model` and `revision`, or the server. {how_to_serve(self.reporter)}"
            )

    def post(self, prompt: str, image: np.ndarray) -> tuple[str, str]:
        try:
            response = self.client.post(self.endpoint.url, json=_request(self.reporter, prompt, image))
        except httpx.InvalidURL:
            raise UserError("FAIRTRIAL_ENDPOINT is not a valid address") from None
        except httpx.RequestError as error:
            down = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) and "SSL" not in str(error)
            raise _Transient(f"{type(error).__name__}: {error}", down=down) from None
        code, key = response.status_code, self.endpoint.key
        said = (response.text.replace(key, "***") if key else response.text)[:300]  # servers quote a wrong key back
        if code == 429 or code >= 500:
            after = response.headers.get("Retry-After", "")
            # A proxy answers 502 for a server that is down, and some servers 503 while they load.
            raise _Transient(
                f"HTTP {code}: {said}", float(after) if after.isdecimal() else None, down=code in (502, 503)
            )
        if code != 200:
            if code in (400, 404):
                self.require_model()
            advice = ADVICE.get(code, "Check FAIRTRIAL_ENDPOINT")
            raise UserError(f"the report server answered HTTP {code}: {said}\n{advice}.")
        return _report(response, said)


def _request(reporter: Served, prompt: str, image: np.ndarray) -> dict[str, Any]:
    png = io.BytesIO()
    Image.fromarray(np.array(image)).save(png, "PNG")
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    # No system message: some hosts of Llama 3.2 Vision reject an image beside one.
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": prompt}]
    return {
        "model": reporter.served_name,
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,
        "seed": 0,
        "max_tokens": reporter.max_new_tokens,
    }


def _report(response: httpx.Response, said: str) -> tuple[str, str]:
    try:
        choice = response.json()["choices"][0]
        message, finish = choice["message"], str(choice.get("finish_reason") or "stop")
        if message.get("refusal"):
            return str(message["refusal"]), "content_filter"
        text = (message.get("content") or "").strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _Transient(f"a reply that is no chat completion: {said}") from None
    if finish in ("abort", "error"):
        raise _Transient(f"finish_reason {finish}")
    return text, finish
