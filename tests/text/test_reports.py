import base64
import dataclasses
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from fairtrial import store
from fairtrial.errors import UserError
from fairtrial.text import embed, server
from fairtrial.text.describe import describe, status
from fairtrial.text.settings import Encoder, Served, Supplied

REPORTER = Served(engine="server", model="tiny", prompt="Which of {classes}?", max_new_tokens=9)
KEY = "secret-key-123"


def completion(content, finish="stop"):
    return json.dumps({"choices": [{"message": {"content": content}, "finish_reason": finish}]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers.get("Authorization"), self.path, request))
        url = request["messages"][0]["content"][0]["image_url"]["url"]
        total = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))).sum()
        step = self.server.script.pop(0) if self.server.script else None
        if step == "silent":
            self.rfile.read()  # until the client hangs up
        if step in ("silent", "dropped"):
            return
        if isinstance(step, threading.Barrier):
            step.wait(60)
        code, body = step if isinstance(step, tuple) else (200, completion(f"sum {total}"))
        self.send_response(code)
        self.send_header("Content-Length", str(len(body) + 50 * (step == "torn")))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        host.requests, host.script = [], []
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FAIRTRIAL_ENDPOINT", f"http://127.0.0.1:{host.server_port}/v1/")
        monkeypatch.setenv("FAIRTRIAL_API_KEY", KEY)
        monkeypatch.setenv("FAIRTRIAL_CONCURRENCY", "1")
        monkeypatch.setattr(server, "LONGEST_PAUSE", 0.01)
        yield host
        host.shutdown()


def first(cohort, count):
    return dataclasses.replace(cohort, images=cohort.images[:count], cases=cohort.cases[:count])


def sums(cohort):
    return [f"sum {image.sum()}" for image in cohort.images]


def test_requests_are_concurrent_and_hold_only_pixels_and_the_prompt(cohort, host, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_CONCURRENCY", "4")
    host.script += [barrier := threading.Barrier(4)] * 4
    assert describe(few := first(cohort, 12), REPORTER).text.tolist() == sums(few)
    assert not barrier.broken
    for authorisation, path, request in host.requests:
        request["messages"][0]["content"].pop(0)
        assert (authorisation, path) == (f"Bearer {KEY}", "/v1/chat/completions")
        messages = [{"role": "user", "content": [{"type": "text", "text": "Which of benign, malignant?"}]}]
        assert request == {"model": "tiny", "messages": messages, "temperature": 0, "seed": 0, "max_tokens": 9}
    assert not any(KEY.encode() in path.read_bytes() for path in store.root().iterdir())


def test_transient_faults_are_retried(cohort, host, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_ATTEMPTS", "7")
    host.script += [(429, "{}"), (503, "busy"), "dropped", "torn", (200, "<html>"), (200, completion("", "abort"))]
    assert describe(few := first(cohort, 1), REPORTER).text.tolist() == sums(few)
    assert len(host.requests) == 7


def test_a_silent_server_times_out_and_is_asked_again(cohort, host, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_TIMEOUT", "1")
    monkeypatch.setenv("FAIRTRIAL_ATTEMPTS", "2")
    host.script += ["silent"] * 2
    with pytest.raises(UserError, match="failed 2 times, last with ReadTimeout"):
        describe(first(cohort, 1), REPORTER)


def test_retries_are_bounded_and_finished_reports_are_kept(cohort, host):
    host.script += [None, None, *[(503, "busy")] * 6]
    with pytest.raises(UserError, match="failed 6 times, last with HTTP 503: busy"):
        describe(few := first(cohort, 5), REPORTER)
    assert describe(few, REPORTER).text.tolist() == sums(few)
    assert len(host.requests) == 2 + 6 + 3


@pytest.mark.parametrize(
    ("code", "advice"), [(401, "FAIRTRIAL_API_KEY"), (404, "model's name"), (400, "context"), (307, "ENDPOINT")]
)
def test_a_refused_request_stops_at_once_and_hides_the_key(cohort, host, code, advice):
    host.script.append((code, json.dumps({"error": f"bad key {KEY}"})))
    with pytest.raises(UserError, match=advice) as error:
        describe(first(cohort, 5), REPORTER)
    assert KEY not in str(error.value) and len(host.requests) == 1


def test_there_is_no_default_endpoint(cohort):
    with pytest.raises(UserError, match="needs FAIRTRIAL_ENDPOINT"):
        describe(cohort, REPORTER)


def test_cut_empty_and_refused_reports_are_marked(cohort, host):
    replies = completion("A red", "length"), completion(None), completion("I'm sorry, I cannot."), completion("Fine.")
    host.script += [(200, reply) for reply in replies]
    assert describe(first(cohort, 4), REPORTER).status.tolist() == ["cut", "empty", "refused", "complete"]
    assert status("The lesion is small. I cannot see hair.", "stop") == "complete"


def test_more_images_cost_only_the_new_ones(cohort, host, monkeypatch):
    encoded = []
    monkeypatch.setattr(
        embed, "_load", lambda _: lambda text: encoded.append(text) or np.float32([len(text)]).tobytes()
    )
    encoder = Encoder(weights={"model": "any"})
    for count, made in ((20, 20), (22, 2), (22, 0)):
        host.requests.clear(), encoded.clear()
        vectors = embed.embed(describe(first(cohort, count), REPORTER).text.tolist(), encoder)
        assert (len(host.requests), len(encoded)) == (made, made + (count == 20))  # and once, the constant report
    assert len(vectors.index) == 22
    for change in ({"prompt": "Other"}, {"model": "other"}, {"max_new_tokens": 10}):
        host.requests.clear()
        describe(first(cohort, 3), REPORTER.model_copy(update=change))
        assert len(host.requests) == 3


def test_supplied_reports(cohort):
    assert describe(cohort, Supplied(engine="notes")).text.equals(cohort.cases.note)
    with pytest.raises(UserError, match="the cohort has none"):
        describe(dataclasses.replace(cohort, cases=cohort.cases.assign(note="")), Supplied(engine="notes"))
