"""No command replaces or removes a file that it did not write, leaves half a file, or opens a damaged model."""

import errno
import os
import resource
import signal
import stat
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, fairtrial, run_trial
from running import call, write_eyes
from toys import ARMS, toy_study

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.federation import sites
from fairtrial.pipeline import leftovers
from fairtrial.storage import store
from fairtrial.storage.files import whole_file
from fairtrial.storage.model_files import read_model, save_model
from fairtrial.trials.outputs import read_runs

CARD = {"study": "classifier", "key": "k", "classes": ["a", "b"], "cohort_size": 8, "settings": {}, "threshold": 0.25}
SITE = ROOT / "tests/released/0415a13/site.safetensors"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mine(*names):
    for path in (paths := list(map(Path, names))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        os.utime(path, (0, 0))
        os.utime(path.parent, (0, 0))
    return paths


@contextmanager
def disk_of(size):
    """No file can grow beyond this."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_whole_file_keeps_a_link_and_an_earlier_mode():
    [target] = mine("target")
    target.chmod(0o640)
    Path("link").symlink_to(target)
    with whole_file(Path("link")) as draft:
        draft.write_text("new")
    assert Path("link").is_symlink() and target.read_text() == "new" and stat.S_IMODE(target.stat().st_mode) == 0o640


def test_git_takes_no_draft_that_a_killed_process_would_leave():
    call(".", "git", "init", "--quiet")
    with whole_file(Path("table.csv")) as draft:
        draft.write_text("half")
        assert call(".", "git", "status", "--porcelain") == ""


def test_a_model_has_the_usual_mode_and_no_flipped_bit_passes():
    save_model(model := Path("model"), CARD, {"weight": np.array([1.5, 2], np.float32)})
    assert model.stat().st_mode == mine("plain")[0].stat().st_mode and read_model(model)[0]["threshold"] == 0.25
    whole = model.read_bytes()
    for place in range(len(whole)):
        for bit in range(8):
            model.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
            with pytest.raises(UserError, match="model"):
                read_model(model)


def test_a_damaged_model_does_not_reach_the_store(cohort):
    arms = {"arm": {"method": "majority"}}
    run_trial(toy_study("fedmme", cohort), cohort, Path(), ARMS["fedmme"], arms, save_weights=["arm"])
    whole = (model := Path("models/arm.seed0.safetensors")).read_bytes()
    model.write_bytes(whole[:-3] + bytes([whole[-3] ^ 1]) + whole[-2:])
    with pytest.raises(UserError, match="is damaged"):
        list(read_runs(Path("runs"), Path("models")))


def test_on_a_full_disk_predict_leaves_the_earlier_table_and_no_part_of_a_new_one():
    write_eyes(Path("eyes"), 4)
    Path("eyes/manifest.csv").write_text("image,essay\n" + "".join(f"eye{n}.png,{'x' * 50_000}\n" for n in range(4)))
    [earlier] = mine("out/earlier.csv")
    for out in (earlier, "out/new.csv"):
        with pytest.raises(OSError, match=str(out)) as error, disk_of(100_000):
            fairtrial("predict", SITE, "eyes/manifest.csv", "--keep", "essay", "--out", out, "--force")
        assert error.value.errno == errno.EFBIG
    assert list(Path("out").iterdir()) == [earlier] and earlier.read_text() == "mine"


def test_on_a_full_disk_combine_leaves_no_file_and_use_keeps_the_params():
    fairtrial("init", ".")
    with pytest.raises(OSError, match="too large"), disk_of(1000):
        fairtrial("combine", SITE, "--out", "out/model")
    with pytest.raises(OSError, match=r"params\.yaml"), disk_of(1000):
        fairtrial("use", "small")
    assert not list(Path("out").iterdir()) and layout.PARAMS.read_text() == Path("profiles/demo.yaml").read_text()


@pytest.mark.parametrize("name", ["dvc.yaml", "stages/train.py", "notebooks/classifier.ipynb"])
def test_init_replaces_no_file_of_a_folder_that_is_no_project(name):
    [own] = mine(name)
    with pytest.raises(UserError, match=f"holds a {name} of its own"):
        fairtrial("init", ".")
    assert [file for file in Path().rglob("*") if file.is_file()] == [own] and own.read_text() == "mine"


def test_init_only_adds_to_a_list_of_ignored_files():
    Path(".gitignore").write_bytes(before := b"r\xe9sum\xe9\r\n*.log")
    fairtrial("init", ".")
    assert Path(".gitignore").read_bytes().startswith(before + b"\n") and b"/data/*" in Path(".gitignore").read_bytes()


def test_use_does_not_write_through_a_link_to_a_profile():
    fairtrial("init", ".")
    layout.PARAMS.unlink()
    layout.PARAMS.symlink_to("profiles/demo.yaml")
    fairtrial("use", "small")
    for name, profile in (("profiles/demo.yaml", "demo"), ("params.yaml", "small")):
        assert Path(name).read_text() == (ROOT / f"profiles/{profile}.yaml").read_text()


def test_tidying_up_removes_nothing_of_the_users():
    fairtrial("init", ".")
    places = ("reports/2024/a.pdf", "cohorts/mine/ids.csv", "retired/old/a.txt", "external/codes.json")
    own = mine(*(f"data/{place}" for place in places), store.root() / "runs/mine/a.txt", store.root() / "logs/a.log")
    [former] = mine("data/cohorts/former/card.json")
    fairtrial("prune", "--outputs", "--days", 0)
    leftovers.drop_external_records([])
    assert all(path.exists() for path in own) and not former.exists()


def test_site_and_combine_replace_no_file_even_one_that_appears_while_they_work(monkeypatch):
    mine("taken")
    for command in (["site", "eyes", "--recipe", "recipe.yaml"], ["combine", SITE]):
        with pytest.raises(UserError, match="taken exists"):
            fairtrial(*command, "--out", "taken")
    monkeypatch.setattr(sites, "require_finite", lambda *_: mine("late"))
    with pytest.raises(UserError, match="late exists"):
        fairtrial("combine", SITE, "--out", "late")
    assert Path("taken").read_text() == Path("late").read_text() == "mine"
