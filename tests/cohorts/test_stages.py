"""The stages that make cohorts do no work twice, and load only what they use."""

import hashlib
import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from helpers import ROOT
from PIL import Image
from running import replace_in, write_eyes

from fairtrial.cohorts import reuse
from fairtrial.cohorts.images import pictures
from fairtrial.config import layout, params
from fairtrial.config.errors import UserError

COUNT, RAW = 20, Path("eyes")
EYES = {"reader": "manifest", "dataset": "eyes", "image_size": 8}


def resolve(stage, name, **settings):
    (path := params.resolved_file(stage, name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def run(stage, name):
    runpy.run_path(str(ROOT / "stages" / f"{stage}.py"))["main"](name)


def prepared(name, **changes):
    resolve("prepare", name, cohort=EYES | changes)
    run("prepare", name)
    return {file.name: file.read_bytes() for file in (layout.COHORTS / name).iterdir()}


@pytest.fixture(autouse=True)
def fetched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_eyes(RAW, COUNT)
    resolve("fetch", "eyes", folder=str(RAW))
    run("fetch", "eyes")


@pytest.fixture
def decode(monkeypatch):
    monkeypatch.setattr(pictures, "decode", counted := mock.Mock(wraps=pictures.decode))
    return counted


def test_each_file_is_hashed_once(monkeypatch):
    monkeypatch.setattr(hashlib, "file_digest", of_files := mock.Mock(wraps=hashlib.file_digest))
    monkeypatch.setattr(hashlib, "sha256", of_bytes := mock.Mock(wraps=hashlib.sha256))
    prepared("first")
    assert sorted(Path(call.args[0].name) for call in of_files.call_args_list) == sorted(RAW.iterdir())
    assert not [call for call in of_bytes.call_args_list if call.args[0].startswith(b"\x89PNG")]


@pytest.mark.parametrize("shared", [{}, {"tone": {"degrees": 30}}])
def test_a_second_cohort_decodes_only_what_the_first_lacks_and_gets_the_same_bytes(decode, monkeypatch, shared):
    prepared("first", max_subjects={"train": 7}, **shared)
    second = prepared("second", positive="0", **shared)
    assert decode.call_count == COUNT
    monkeypatch.setenv("FAIRTRIAL_STORE", "empty")
    assert prepared("cold", positive="0", **shared) == second and decode.call_count == 2 * COUNT


@pytest.mark.parametrize("change", [{"image_size": 4}, {"window": {"center": 0, "width": 9}}, {"tone": {}}, None])
def test_other_settings_or_code_decode_anew(decode, monkeypatch, change):
    prepared("first")
    if change is None:
        monkeypatch.setattr(reuse, "code_digest", lambda _: "edited")
    prepared("second", **change or {})
    assert decode.call_count == 2 * COUNT


@pytest.mark.parametrize("damage", [lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:-9]])
def test_a_damaged_cohort_is_not_copied(damage):
    first = prepared("first")
    (layout.COHORTS / "first/images.npy").write_bytes(damage(first["images.npy"]))
    assert prepared("second") == first


def test_an_image_that_changes_fails_the_stage_and_is_not_remembered(monkeypatch):
    image, original = RAW / "eye9.png", (RAW / "eye9.png").read_bytes()
    with mock.patch("fairtrial.cohorts.splits.cap") as after_hashing:
        after_hashing.side_effect = lambda cases, *_: Image.new("RGB", (9, 9)).save(image) or cases
        with pytest.raises(UserError, match=r"eye9\.png changed while the stage ran"):
            prepared("first")
    with pytest.raises(UserError, match="has changed since its checksums were taken"):
        prepared("second")
    image.write_bytes(original)
    second = prepared("second")
    monkeypatch.setenv("FAIRTRIAL_STORE", "empty")
    assert prepared("cold") == second


def test_a_table_that_changes_after_fetch_fails_the_stage():
    replace_in(RAW / "manifest.csv", "eye0.png,0", "eye0.png,1")
    with pytest.raises(UserError, match="has changed since its checksums were taken"):
        prepared("first")


def test_no_stage_loads_a_library_that_it_does_not_use():
    resolve("generate", "eyes", phantoms={"subjects": 10, "image_size": 16})
    resolve("prepare", "eyes", cohort=EYES)
    script = (
        "import json, runpy, sys\n"
        "for stage in sys.argv[1:]:\n"
        "    runpy.run_path(stage)['main']('eyes')\n"
        "    print(json.dumps(list(sys.modules)))"
    )
    stages = [ROOT / "stages" / f"{name}.py" for name in ("fetch", "generate", "prepare")]
    printed = subprocess.check_output([sys.executable, "-c", script, *stages], text=True)
    fetch, generate, prepare = (set(json.loads(line)) for line in printed.splitlines())
    assert not fetch & {"numpy", "pandas"} and "PIL" not in generate
    assert not prepare & {"torch", "scipy.stats", "pydicom", "cv2", "httpx", "requests", "kagglehub", "huggingface_hub"}
