"""Reports from an OpenAI-compatible chat server, such as vLLM."""

import base64
import io
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import httpx
import numpy as np
from PIL import Image
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from fairtrial.errors import UserError
from fairtrial.text.endpoint import Endpoint
from fairtrial.text.settings import Served

ADVICE = {
    400: "The request does not suit the model: check its context length, and that it takes images",
    401: "Set FAIRTRIAL_API_KEY to the server's key",
    403: "The key in FAIRTRIAL_API_KEY may not use this model",
    404: "Check the model's name, and that FAIRTRIAL_ENDPOINT ends in /v1",
}
LONGEST_PAUSE = 60.0


class _Transient(Exception):
    def __init__(self, cause: str, pause: float | None = None) -> None:
        super().__init__(cause)
        self.pause = pause


def server_engine(reporter: Served, prompt: str) -> Any:
    return partial(_write, Endpoint.from_environment(), reporter, prompt)


def _write(
    endpoint: Endpoint, reporter: Served, prompt: str, images: Mapping[str, np.ndarray]
) -> Iterator[dict[str, tuple[str, str]]]:
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    waiting, failure = list(images)[::-1], None
    running: dict[Future[tuple[str, str]], str] = {}
    # No redirects and no proxy from the environment: either could send an image somewhere else.
    transport = httpx.HTTPTransport(limits=httpx.Limits(max_connections=endpoint.concurrency))
    with (
        httpx.Client(headers=headers, timeout=endpoint.timeout, transport=transport, follow_redirects=False) as client,
        ThreadPoolExecutor(endpoint.concurrency) as pool,
    ):
        # After a failure nothing new starts, and replies on their way are still stored.
        while running or (waiting and not failure):
            while waiting and not failure and len(running) < endpoint.concurrency:
                key = waiting.pop()
                running[pool.submit(_ask, client, endpoint, _request(reporter, prompt, images[key]))] = key
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                if error := future.exception():
                    failure = failure or error
                else:
                    yield {key: future.result()}
    if failure:
        raise failure


def _request(reporter: Served, prompt: str, image: np.ndarray) -> dict[str, Any]:
    png = io.BytesIO()
    Image.fromarray(np.array(image)).save(png, "PNG")
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    # No system message: some hosts of Llama 3.2 Vision reject an image beside one.
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": prompt}]
    return {
        "model": reporter.model,
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,
        "seed": 0,
        "max_tokens": reporter.max_new_tokens,
    }


def _ask(client: httpx.Client, endpoint: Endpoint, request: dict[str, Any]) -> tuple[str, str]:
    retrying = Retrying(
        retry=retry_if_exception_type(_Transient), stop=stop_after_attempt(endpoint.attempts), wait=_pause, reraise=True
    )
    try:
        return retrying(_post, client, endpoint, request)
    except _Transient as error:
        raise UserError(
            f"the report server failed {endpoint.attempts} times, last with {error}. "
            "Finished reports are stored: run again to go on."
        ) from None


def _pause(state: RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "pause", None)
    return min(LONGEST_PAUSE, 0.5 * 2 ** (state.attempt_number - 1) if asked is None else asked)


def _post(client: httpx.Client, endpoint: Endpoint, request: dict[str, Any]) -> tuple[str, str]:
    try:
        response = client.post(endpoint.url, json=request)
    except httpx.InvalidURL:
        raise UserError("FAIRTRIAL_ENDPOINT is not a valid address") from None
    except httpx.RequestError as error:
        raise _Transient(type(error).__name__) from None
    code = response.status_code
    # Servers quote a wrong key back.
    said = (response.text.replace(endpoint.key, "***") if endpoint.key else response.text)[:300]
    if code == 429 or code >= 500:
        after = response.headers.get("Retry-After", "")
        raise _Transient(f"HTTP {code}: {said}", float(after) if after.isdecimal() else None)
    if code != 200:
        raise UserError(
            f"the report server answered HTTP {code}: {said}\n{ADVICE.get(code, 'Check FAIRTRIAL_ENDPOINT')}."
        )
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
