"""`check`, `plan` and `init`, and the `paper` profile."""

import json
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import ROOT, fairtrial
from PIL import Image

from fairtrial.cohorts import archives
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import layout, params
from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.pipeline.validation import read_project
from fairtrial.project import step_costs
from fairtrial.storage import store
from fairtrial.storage.digests import digest
from fairtrial.studies.skewprune.study import STUDY
from fairtrial.training import devices
from fairtrial.training.loop import Learner
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.trial import Trial


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (eyes := Path("data/raw/eyes")).mkdir(parents=True)
    (eyes / "manifest.csv").write_text("image,label\n" + "".join(f"{n}.png,{n % 2}\n" for n in range(20)))
    for n in range(20):
        Image.new("L", (8, 8), n).save(eyes / f"{n}.png")
    shutil.copy(ROOT / "tests/tiny.yaml", layout.PARAMS)
    return eyes


def change(old, new):
    text = layout.PARAMS.read_text()
    assert old in text
    layout.PARAMS.write_text(text.replace(old, new, 1))


def test_check_unpacks_on_the_stores_disk_and_leaves_nothing(tiny, monkeypatch):
    archive = shutil.make_archive("eyes", "zip", tiny)
    shutil.rmtree(tiny)
    tiny.mkdir()
    shutil.move(archive, tiny)
    monkeypatch.setattr(archives, "unpack", unpack := mock.Mock(wraps=archives.unpack))
    fairtrial("check")
    assert unpack.call_args.args[1].is_relative_to(store.root()) and not list(store.root().glob(".draft-*"))


def test_check_shows_the_data_cards(tiny):
    output = fairtrial("check")
    assert re.search(r"Cohort eyes\n.*\n +all +12 +2 +6 +6 +10 +10\n", output) and "Too few test subjects" in output
    assert "No problem found: 2 cohorts, 3 trials, 14 runs." in output


def test_check_lists_problems_of_params_data_weights_and_credentials_together(tiny, monkeypatch):
    for name in ("KAGGLE_API_TOKEN", "KAGGLE_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "KAGGLE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tiny))
    (tiny / "3.png").write_text("broken")
    change("finetune: {epochs", "finetune: {epocs")
    change("downloads: {}", "downloads: {rsna: [{name: a.zip, kaggle_competition: b}]}")
    change("sentence-transformers/all-MiniLM-L6-v2", "./absent")
    change("    reporters:\n", "    reporters:\n      served: {engine: server, model: m, prompt: p}\n")
    with pytest.raises(UserError) as error:
        fairtrial("check")
    for part in ("'epocs'", "manifest.csv, row 5", "no Kaggle token", "absent do not exist", "FAIRTRIAL_ENDPOINT"):
        assert part in str(error.value)


@pytest.mark.parametrize("parent", ["data/raw/eyes/scans", "methods"])
def test_a_linked_subfolder_is_refused_as_dvc_would_miss_its_edits(tiny, parent):
    elsewhere = tiny.rename("elsewhere").resolve()
    tiny.symlink_to(elsewhere)
    Path(parent).mkdir()
    Path(parent, "file.png").symlink_to(elsewhere / "0.png")
    fairtrial("check", "--params-only")  # DVC follows these two kinds of link
    Path(parent, "more").symlink_to(ROOT / "methods")
    with pytest.raises(UserError, match=f"{parent}/more links to a folder"):
        fairtrial("check", "--params-only")


def test_plan_counts_stored_runs_and_times_only_the_others(tiny):
    generate(Phantoms(**params.load()["phantoms"]["lesions"]), layout.COHORTS / "lesions")
    change("seeds: [0, 1, 2]", "seeds: [0]")
    train = Train(**params.load()["skewprune"]["lesions"]["train"])
    execute(Trial.read("skewprune", STUDY.kind, train, "lesions"), Path("runs"), Path("models"))
    change("seeds: [0]", "seeds: [0, 5]")
    change("train: {epochs: 2, batch_size: 32}", "train: {epochs: 20000, batch_size: 32}")
    output = fairtrial("plan", "--runs")
    assert re.search(r"skewprune\.lesions +unpruned +2 +1 ", output) and "12 runs, of which 2 are stored" in output
    assert float(re.search(r"about ([\d.]+) hours", output)[1]) > 0 and "bfloat16" not in output


def test_plan_times_a_cpu_in_32_bits_and_says_so(tiny, monkeypatch):
    change("train: {epochs: 2, batch_size: 32}", "train: {epochs: 2, batch_size: 32, precision: bfloat16}")
    timed = set()
    monkeypatch.setattr(devices, "has_bfloat16", lambda: False)
    monkeypatch.setattr(step_costs, "step_seconds", lambda task, arm: timed.add(arm.train.precision) or 1.0)
    assert "That is with `train.precision: float32`" in fairtrial("plan") and timed == {"float32"}


def test_plan_counts_operations_for_another_device(tiny):
    network = {"family": "vit", "patch_size": 16, "width": 96, "depth": 2, "heads": 2}
    settings = {"network": network, "train": {"epochs": 10**6}, "finetune": {"epochs": 0}}
    trial = {"cohort": "spots", "train": {"seeds": [0], "settings": settings, "arms": {"plain": {}}}}
    spots = {"subjects": 100, "cases_per_subject": 1, "image_size": 64, "split": {"val": 0.25, "test": 0.25}}
    layout.PARAMS.write_text(json.dumps({"phantoms": {"spots": spots}, "skewprune": {"one": trial}}))
    # Multiply-accumulates of 17 tokens. Training triples them, but no gradient goes back to the pixels.
    blocks, patches = 2 * (17 * 12 * 96**2 + 2 * 17**2 * 96), 16 * 768 * 96
    expected = 50 * 10**6 * 2 * (3 * blocks + 2 * patches) / 0.1e12 / 3600
    found = re.search(r"about ([\d.]+) hours at an assumed 0.1 TFLOP/s", fairtrial("plan", "--tflops", 0.1))
    assert float(found[1]) == pytest.approx(expected, rel=0.01)


def test_init_updates_its_own_files_and_keeps_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fairtrial("init", ".")
    change("seeds: [0, 1,", "seeds: [9, 1,")
    Path("dvc.yaml").write_text("older")
    Path("stages/.version").write_text("older")
    with pytest.raises(UserError, match="fairtrial init"):
        fairtrial("check", "--params-only")
    fairtrial("init", ".")
    fairtrial("check", "--params-only")
    assert Path("dvc.yaml").read_text() == (ROOT / "dvc.yaml").read_text()
    assert Path("dvc.yaml.1.bak").read_text() == "older" and "[9, 1," in layout.PARAMS.read_text()
    with pytest.raises(UserError, match="needs no init"):
        fairtrial("init", ROOT)


NARROW = {  # at the published depth; benchmarks/rehearsal.py builds the full widths
    "fairmoe": {
        "backbone": {
            "width": 8,
            "shape": {"vision_cfg": {"width": 8, "head_width": 8}, "text_cfg": {"width": 8, "heads": 1}},
        }
    },
    "vgg11": {"network": {"width": 0.05}},
    "milk_vgg11": {"network": {"width": 0.05}},
    "vit_b16": {"network": {"width": 24}},
    "milk_vit": {"network": {"width": 24}},
    "fedmme": {"backbone": {"width": 0.05}},
}


@pytest.mark.parametrize("study", ["fairmoe", "skewprune", "fedmme"])
def test_every_arm_of_the_gpu_profiles_builds_and_steps_without_data(study):
    distinct = {}
    projects = [read_project(params.load(ROOT / f"profiles/{name}.yaml")) for name in ("gpu", "paper")]
    for (name, trial), (_, cells) in (item for project in projects for item in project.trials.items()):
        for settings in (one for cell in cells for one in cell.candidates.values() if name == study):
            values = merge(step_costs.stand_in(settings, 2).model_dump(), NARROW.get(name) or NARROW[trial])
            values = merge(values, {"attribute": values["attribute"] and "any"})
            unbuilt = ("partition", "method", "rounds", "vote", "dafl", "dense", "fedisca", "fairprune", "rule")
            distinct[digest({key: values[key] for key in values if key not in unbuilt})] = type(settings)(**values)
    assert len(distinct) > 10
    for settings in distinct.values():
        task = step_costs.untrained(settings, step_costs.noise(settings, 4, 64))
        assert task.predict(task.rows[:2], 2).shape == (2, 2)
        if getattr(settings, "objective", "") != "zero_shot":
            learner = Learner(task, settings.train)
            assert learner.learn(learner.terms(task.rows, np.random.default_rng(0))).isfinite().all()


DINO = "{model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}"
VGG = "{family: vgg11, width: 0.0625, batch_norm: true}"
JUDGE = "mechanism_cases: 4}\n    judge:\n"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([(JUDGE, JUDGE + "      contrasts: {tone: [lighter, darkr]}\n")], "no group 'darkr' to contrast"),
        ([("control: unpruned,", "control: unpruned, attribute: sex, group: women,")], "sex has no group 'women'"),
        ([(JUDGE, JUDGE + "      posthoc: [unpruned]\n"), ("signal: 5", "classes: 4")], "need two classes"),
        ([("image_size: 64", "image_size: 32")], "VGG11 needs images of at least 64 pixels, not 32"),
        ([(VGG, "{family: resnet, name: densenet121}")], "timm has no ResNet 'densenet121'"),
        ([(VGG, f"{{family: vit, weights: {DINO}}}"), ("[channels]", "[heads]")], "does not fit this network"),
        ([("min_cases: 4", "min_cases: 40")], "did not give each of 2 clients 40"),
        ([("layers: [embedding_image,", "copy_block: 3, layers: [embedding_image,")], "copy_block is 3"),
        ([("tile: 64", "tile: 100")], "tile must be a multiple of 64"),
        ([("signal: 5", "classes: 3")], "give a prompt for each of benign, malignant, vascular"),
    ],
)
def test_check_refuses_what_would_fail_later(tiny, changes, message):
    for old, new in changes:
        change(old, new)
    with pytest.raises(UserError, match=message):
        fairtrial("check")


def test_check_needs_no_more_of_a_model_than_training_does(tiny, tmp_path, monkeypatch):
    """Offline, with a cache that holds the weights and no config.json."""
    import timm
    from huggingface_hub import constants
    from safetensors.torch import save_file

    revision = "0" * 40
    (folder := tmp_path / "hub/models--some--resnet/snapshots" / revision).mkdir(parents=True)
    save_file(timm.create_model("resnet10t").state_dict(), folder / "model.safetensors")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    change(VGG, f"{{family: resnet, name: resnet10t, weights: {{model: some/resnet, revision: '{revision}'}}}}")
    values = {section: params.load()[section] for section in ("phantoms", "skewprune")}
    layout.PARAMS.write_text(json.dumps(values))
    assert "No problem found" in fairtrial("check")
