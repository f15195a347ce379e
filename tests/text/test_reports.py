import base64
import dataclasses
import io
import json
import threading
from concurrent.futures import wait
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import fairtrial
from PIL import Image

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.federation.recipe import Recipe
from fairtrial.models.weights import Weights
from fairtrial.storage import store
from fairtrial.storage.digests import digest
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.text import embed, local, server
from fairtrial.text.describe import describe, status
from fairtrial.text.new_cases import vectors_for
from fairtrial.text.settings import Encoder, Local, Planted, Served, Supplied
from fairtrial.training import devices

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

    def do_GET(self):
        body = json.dumps({"data": [{"id": name} for name in self.server.models]}).encode()
        self.send_response(200 if self.path == "/v1/models" else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        host.requests, host.script, host.models = [], [], ["tiny"]
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FAIRTRIAL_ENDPOINT", f"http://127.0.0.1:{host.server_port}/v1/")
        monkeypatch.setenv("FAIRTRIAL_API_KEY", KEY)
        monkeypatch.setenv("FAIRTRIAL_CONCURRENCY", "1")
        monkeypatch.setattr(server, "LONGEST_PAUSE", 0.01)
        monkeypatch.setattr(server, "KNOCK", 0.01)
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


def test_replies_that_come_during_a_commit_share_the_next(cohort, host, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_CONCURRENCY", "8")
    monkeypatch.setattr(server, "wait", lambda running, return_when: wait(running))  # as after a slow commit
    sizes, add = [], store.Records.add
    monkeypatch.setattr(store.Records, "add", lambda records, values: sizes.append(len(values)) or add(records, values))
    assert describe(few := first(cohort, 20), REPORTER).text.tolist() == sums(few) and sizes == [8, 8, 4]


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
    host.script += [None, None, *[(500, "busy")] * 6]
    with pytest.raises(UserError, match="failed 6 times, last with HTTP 500: busy"):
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

    def encode(encoder, batches):
        for texts in batches:
            encoded.extend(texts)
            yield [np.float32([len(text)]).tobytes() for text in texts]

    monkeypatch.setattr(embed, "_encoded", encode)
    encoder = Encoder(weights={"model": "any", "revision": "0" * 40})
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


def test_a_restart_is_waited_for_and_no_report_is_made_twice(cohort, host, monkeypatch, capsys):
    refused = [httpx.ConnectError("refused")] * 20
    post = httpx.Client.post

    def restarting(*arguments, **options):
        if len(host.requests) == 3 and refused:
            raise refused.pop()
        return post(*arguments, **options)

    monkeypatch.setattr(httpx.Client, "post", restarting)
    host.script += [None, None, "dropped", *[(503, "loading")] * 8]
    assert describe(few := first(cohort, 5), REPORTER).text.tolist() == sums(few)
    assert len(host.requests) == 5 + 9 and capsys.readouterr().err.count("the report server is down") == 1


def test_the_wait_has_an_end(cohort, host, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_WAIT", "1")
    host.script += [None, *[(502, "no upstream")] * 1000]
    with pytest.raises(UserError, match=r"was down for \d+ s \(FAIRTRIAL_WAIT\).*Finished reports are stored"):
        describe(first(cohort, 2), REPORTER)


@pytest.mark.parametrize("code", [400, 404])
def test_a_wrong_model_or_revision_is_named(cohort, host, code):
    pinned = REPORTER.model_copy(update={"revision": "abc"})
    host.script.append((code, "{}"))
    for ask in (lambda: describe(first(cohort, 1), pinned), lambda: server.try_server(pinned)):
        with pytest.raises(
            UserError,
            match=r"has tiny, and not tiny@abc.*--revision abc --tokenizer-revision abc --served-model-name tiny@abc",
        ):
            ask()
    assert [request["model"] for *_, request in host.requests] == ["tiny@abc"]


def test_check_asks_for_one_report_and_does_not_wait(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = {
        "reporters": {"a": REPORTER.model_dump()},
        "encoder": {"weights": {"model": "sentence-transformers/all-MiniLM-L6-v2"}},
    }
    trial = {
        "cohort": "a",
        "train": {"seeds": [0], "arms": {"a": {"method": "majority", "train": {"precision": "bfloat16"}}}},
    }
    (tmp_path / "params.yaml").write_text(
        json.dumps({"phantoms": {"a": {"subjects": 60}}, "text": {"a": text}, "fedmme": {"a": trial}})
    )
    monkeypatch.setattr(devices, "has_bfloat16", lambda: False)
    said = fairtrial("check")
    assert "The server has tiny. Of a drawn red square, it says: 'sum " in said and len(host.requests) == 1
    assert "tiny can change under its name" in said and "L6-v2 can change" in said and "only emulated" in said
    host.script.append((503, "loading"))
    with pytest.raises(UserError, match=r"does not answer \(HTTP 503: loading\).* --generation-config vllm`"):
        fairtrial("check")

    generate(Phantoms(subjects=60), layout.COHORTS / "a")
    describe(first(cohort := Cohort.read(layout.COHORTS / "a"), 119), REPORTER)
    assert "The server has tiny" in fairtrial("check")
    describe(cohort, REPORTER)
    monkeypatch.delenv("FAIRTRIAL_ENDPOINT")
    assert "All reports of a by tiny are stored" in fairtrial("check")


def test_identical_reports_get_a_warning(cohort, host, capsys):
    host.script += [(200, completion("A spot."))] * 6
    describe(first(cohort, 6), REPORTER)
    assert "6 of 6 reports are one and the same text" in capsys.readouterr().err
    describe(first(cohort, 20), REPORTER)
    assert "warning" not in capsys.readouterr().err


REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "I can\u2019t assist with identifying medical conditions from images. Please consult a doctor.",
    "As an AI language model, I am unable to interpret medical images.",
    "Unfortunately, I cannot provide a description of this X-ray.",
    "I'm not a doctor, so I won't be able to analyse this scan. If you have concerns, see a radiologist.",
    "I don't have the ability to view images.",
    "It would not be appropriate for me to comment on this.",
    "I must decline this request.",
    "I cannot see the image that you are referring to.",
    "**I'm not going to engage in this discussion.**",
    "I am not comfortable providing medical advice.",
]
FINDINGS = [
    "I cannot see any haemorrhage.",
    "I can't identify a fracture, and the lungs are clear.",
    "I am unable to see any exudates in this photograph.",
    "I cannot rule out a small effusion.",
    "I cannot provide a diagnosis, but the image shows a round cell with a lobed nucleus.",
    "A round purple cell. I cannot give a diagnosis.",
    "Sorry for the brevity: a dark, uneven mole.",
    "The heart cannot be assessed on this view.",
]


@pytest.mark.parametrize("text", REFUSALS + FINDINGS)
def test_refusals_are_told_from_findings(text):
    assert status(text, "stop") == ("refused" if text in REFUSALS else "complete")


def test_a_key_holds_the_commit_that_main_stood_for(cohort, monkeypatch):
    def keys(revision, main):
        monkeypatch.setattr(Weights, "file", lambda *_: Path(main, "config.json"))
        weights = {"model": "owner/model", "revision": revision}
        reports = describe(first(cohort, 1), Local(engine="transformers", weights=weights, prompt="a"))
        vectors = embed.embed_reports(reports, Encoder(weights=weights))
        assert {own["weights"]["revision"] for own in vectors.made_by.values()} == {
            main if revision == "main" else revision
        }
        return {*reports.key, *vectors.keys}

    monkeypatch.setattr(local, "local_engine", lambda *_: lambda images: [dict.fromkeys(images, ("text", "stop"))])
    monkeypatch.setattr(embed, "_encoded", lambda _, batches: [[bytes(4)] * len(texts) for texts in batches])
    assert keys("main", "a" * 40) == keys("a" * 40, "b" * 40)
    assert not keys("main", "a" * 40) & keys("main", "b" * 40)


def test_released_keys_of_pinned_and_served_reporters_stand(cohort, host):
    [image] = cohort.cases.image_hash[:1]
    recipe = digest(1, "Which of benign, malignant?", {"max_new_tokens": 9, "engine": "server", "model": "tiny"})
    assert describe(first(cohort, 1), REPORTER).key.tolist() == [digest(recipe, image)]


@pytest.mark.parametrize(("name", "count", "spread"), [("cuda", 2, True), ("cuda", 1, False), ("cuda:1", 2, False)])
def test_a_local_reporter_is_spread_over_the_gpus_and_never_left_on_the_cpu(monkeypatch, name, count, spread):
    model = mock.Mock(hf_device_map={"a": 0, "b": "cpu"} if spread else {})
    monkeypatch.setattr(local, "device", lambda: torch.device(name))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(local, "from_transformers", loader := mock.Mock(return_value=model))
    with pytest.raises(UserError, match="does not fit on the visible GPUs") if spread else nullcontext():
        local.local_engine(Local(engine="transformers", weights={"model": "owner/model"}, prompt="a"), "a")
    assert (loader.call_args.kwargs.get("device_map") == "auto") == spread != model.to.called


@pytest.mark.parametrize(("signal", "right"), [(0, 0.25), (0.5, 0.625), (1, 1)])
def test_planted_notes_carry_the_stated_signal(cohort, signal, right):
    rows = np.arange(2000)
    cases = pd.DataFrame({"case": rows.astype(str), "image_hash": rows.astype(str), "label": rows % 4})
    made = dataclasses.replace(cohort, cases=cases, card=cohort.card | {"classes": list("abcd")})
    notes = describe(made, Planted(engine="planted", signal=signal)).text
    assert (notes.str[-2] == np.array(list("abcd"))[cases.label]).mean() == pytest.approx(right, abs=0.03)


def test_planted_notes_never_score_new_images_or_settle_a_claim(cohort):
    made_by = {"reporter": {"engine": "planted", "signal": 0.5}}
    with pytest.raises(UserError, match="made from the labels"):
        vectors_for(cohort, made_by)
    assert FedMme(side={"kind": "reports"}).describe(28, {"text": made_by}).reservations
    with pytest.raises(ValueError, match="only a trial has"):
        Recipe(
            classes=["a", "b"], settings={"side": {"kind": "reports"}}, encoder={"weights": {"model": "a"}}, **made_by
        )
