"""`fairtrial new`, and the project that it makes."""

import json
import os
import re
import shutil
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import timm
from cohorts.test_images import dicom
from helpers import fairtrial
from PIL import Image
from running import call, commit, dvc, ran, replace_in, write_eyes

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import params
from fairtrial.config.errors import UserError
from fairtrial.models.weights import Weights
from fairtrial.pipeline.validation import read_project
from fairtrial.project import disk, forecast, starter
from fairtrial.project.starter import inline
from fairtrial.project.survey import Headers, survey
from fairtrial.tables import reading

FINDING = "Red: #1 ${x}"
COLUMNS = ["--image", "File Name", "--label", "Diagnosis", "--positive", FINDING]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two small models in local folders, as timm saves them for the hub."""
    folder = tmp_path_factory.mktemp("models")
    for name in ("test_resnet", "test_convnext"):
        timm.models._hub.save_for_hf(timm.create_model(name), folder / name, safe_serialization=True)
    return [word for name in ("test_resnet", "test_convnext") for word in ("--model", str(folder / name))]


def write_clinic(folder, seed):
    """A table with the user's own headers, bare file names, a repeated row and a row without an image."""
    generate(Phantoms(subjects=100, image_size=32, signal=6, seed=seed), scratch := folder.with_name(f"phantoms{seed}"))
    cohort, rng = Cohort.read(scratch), np.random.default_rng(seed)
    (folder / "scans").mkdir(parents=True)
    for case, image in zip(cohort.cases.case, cohort.images, strict=True):
        Image.fromarray(image).save(folder / "scans" / f"{case}.png")
    columns = {
        "File Name": cohort.cases.case,
        "Diagnosis": np.where(cohort.cases.label, FINDING, rng.choice(["calm", "scar"], 200)),
        "Patient ID": f"{seed}-" + cohort.cases.subject,
        "Sex": cohort.cases.sex,
        "Age": np.repeat(np.arange(100), 2),
    }
    table = pd.DataFrame(columns)
    table = pd.concat([table, table.head(1), table.head(1).assign(**{"File Name": "lost"})])
    table.to_csv(folder / "my labels.csv", sep=";", index=False)
    return folder / "my labels.csv"


@pytest.fixture
def table(tmp_path):
    return write_clinic(tmp_path / "clinic", 0)


def new(project, table, models, *more):
    usual = [word for pair in zip(COLUMNS[::2], COLUMNS[1::2], strict=True) if pair[0] not in more for word in pair]
    return fairtrial("new", project, "--table", table, *usual, "--image-size", 32, *models, *more)


def listing(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_two_commands_lead_to_a_report_and_a_model_and_two_edits_to_external_validation(table, models, tmp_path):
    before, project = listing(table.parent), tmp_path / "trial"
    said = new(project, table, models, "--group", "Sex", "--group", "Age", "--folds", 0)
    for words in (
        "at 49.5",
        "1 rows repeat",
        "1 of 201 rows have no image",
        "patient_id is taken for the subject",
        " min ",
    ):
        assert words in said
    dvc(project, "repro")
    page = (project / "results/classifier/main/report.html").read_text()
    assert f"\u201c{FINDING}\u201d from \u201cnot " in page and "test_convnext" in page
    assert "differ in more than" not in page  # which model is better is the question
    assert not [name for name in ("fair-moe", "skewprune", "fedmme", "prun") if name in page.lower().split("base64")[0]]
    commit(project)
    assert "png" not in call(project, "git", "ls-files") and listing(table.parent) == before

    model = project / "data/models/classifier/main/test_resnet.seed0.safetensors"
    abroad = write_clinic(tmp_path / "abroad", 1)
    assert "--label diagnosis" in fairtrial("predict", model, abroad, "--skip", "--out", tmp_path / "new.csv")

    replace_in(
        project / "params.yaml", "folders:\n", f"external:\n  abroad: {{}}\nfolders:\n  abroad: {abroad.parent}\n"
    )
    replace_in(project / "params.yaml", "cohorts:\n", "cohorts:\n  abroad: {extends: main, dataset: abroad}\n")
    replace_in(project / "params.yaml", "    cohort: main\n", "    cohort: main\n    external: [abroad]\n")
    replace_in(project / "params.yaml", "auc, margin", "auc, cohort: abroad, margin")
    with chdir(project):
        assert "No problem found" in fairtrial("check")
    assert "frozen features" in dvc(project, "repro", "judge_classifier")  # of the new cohort
    outside = pd.read_parquet(project / "data/runs/classifier/main/external.parquet")
    outside = outside.query("arm == 'test_resnet' and seed == 0").set_index("case")
    predicted = pd.read_csv(tmp_path / "new.csv").set_index("case").loc[outside.index]
    assert (predicted.prediction == FINDING).tolist() == (outside.prediction == "1").tolist()

    results = project / "results/classifier/main/metrics.json"
    earlier = json.loads(results.read_text())
    abroad.write_text(abroad.read_text().replace(";calm;", f";{FINDING};", 20).replace("lost", "gone"))
    pd.read_csv(abroad, sep=";").drop_duplicates("File Name").to_csv(abroad, sep=";", index=False)
    assert {"external@abroad", "judge_classifier@main"} <= ran(dvc(project, "repro", "judge_classifier"))
    assert json.loads(results.read_text())["claims"] != earlier["claims"]
    assert json.loads(results.read_text())["arms"] == earlier["arms"]


def test_a_project_may_lie_within_the_images_folder_and_a_small_one_has_folds(table, models, monkeypatch):
    monkeypatch.chdir(table.parent)
    new("trial", table.name, models[:2], "--group", "Sex")
    values = params.load(table.parent / "trial/params.yaml")
    assert list(values["classifier"]["main"]["train"]["arms"]) == ["plain", "balanced"]
    dvc(project := table.parent / "trial", "repro", "judge_classifier")
    claims = pd.read_csv(project / "results/classifier/main/comparisons.csv").dropna(subset="claim").set_index("claim")
    assert claims.index.tolist() == ["alike_by_sex", "balancing_helps", "positive_control"]
    assert claims.loc["positive_control", ["outcome", "runs", "subjects"]].tolist() == ["holds", 10, 100]
    assert (project / "data/models/classifier/main/plain.seed0.safetensors").exists()


def prepared(project):
    dvc(project, "repro", "prepare")
    return Cohort.read(project / "data/cohorts/main").cases.set_index("case")


def swap_unseen(file):
    """The same size and time, but other bytes."""
    status, content = file.stat(), file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def unhurried(monkeypatch):
    """For tests of the data alone."""
    monkeypatch.setattr("fairtrial.project.dry_run.try_models", lambda *_: [])
    monkeypatch.setattr("fairtrial.project.creation.training_seconds", lambda project: 0)


@pytest.mark.parametrize("layout", ["beside", "images elsewhere", "linked subfolder", "project inside"])
def test_dvc_sees_every_edit_wherever_the_images_lie(table, models, tmp_path, unhurried, layout):
    scans, project = table.parent / "scans", (table.parent if layout == "project inside" else tmp_path) / "trial"
    if layout in ("images elsewhere", "linked subfolder"):
        scans = scans.rename(tmp_path / "pacs")
    if layout == "linked subfolder":
        (table.parent / "scans").symlink_to(scans)
    new(project, table, models[:2], "--fit", "crop", *(["--images", scans] if layout == "images elsewhere" else []))
    assert params.load(project / "params.yaml")["cohorts"]["main"]["fit"] == "crop"
    assert "lost" not in prepared(project).index and not ran(dvc(project, "repro", "prepare"))

    (scans / "case000005.png").rename(scans / "lost.png")
    assert {"lost", "case000005"} & set(prepared(project).index) == {"lost"}
    replace_in(table, "case000007;", "case999999;")
    assert "case000007" not in prepared(project).index

    swap_unseen(scans / "case000009.png")
    with chdir(project), pytest.raises(UserError, match=r"case000009\.png, changed but kept.*run `dvc repro`"):
        fairtrial("check")
    assert "prepare@main" in ran(dvc(project, "repro", "prepare"))
    with chdir(project):
        assert "No problem found" in fairtrial("check")


def test_images_in_several_linked_folders_are_refused(table, models, tmp_path):
    for part, pattern in (("part1", "*[0-4].png"), ("part2", "*.png")):
        (tmp_path / part).mkdir()
        for file in list((table.parent / "scans").glob(pattern)):
            file.rename(tmp_path / part / file.name)
        (table.parent / part).symlink_to(tmp_path / part)
    with pytest.raises(UserError, match=r"part1 links to a folder, in which DVC would miss"):
        new(tmp_path / "trial", table, models[:2])


def test_a_project_with_a_link_to_each_image_is_told_how_to_see_new_ones(table, models, unhurried):
    new(project := table.parent / "trial", table, models[:2])
    replace_in(project / "params.yaml", f"    images: {table.parent}\n", "")
    (project / "data/raw/main/case000005.png").symlink_to(table.parent / "scans/case000005.png")
    said = dvc(project, "repro", "prepare", check=False)
    assert f"`images: {table.parent}`" in said
    call(project, "sh", "-c", re.search(r"`(find .*)`", said)[1])
    assert list((project / "data/raw/main").iterdir()) == [project / "data/raw/main" / table.name]


def test_a_rare_class_gets_its_count_and_remedies(table, models, tmp_path, unhurried):
    rows = pd.read_csv(table, sep=";")
    rows.assign(Diagnosis=rows.Diagnosis.mask(rows.index == 5, "wart")).to_csv(table, index=False)
    with pytest.raises(UserError, match=r"wart, which has 1 subject\. Merge it .* drop its rows .* --folds 0"):
        fairtrial("new", tmp_path / "trial", "--table", table, *COLUMNS[:4], "--image-size", 32, *models[:2])


def test_the_last_words_warn_of_missing_ids_and_the_params_name_no_patient(table, models, tmp_path, unhurried):
    rows = pd.read_csv(table, sep=";").drop_duplicates("File Name").drop(columns="Patient ID")
    rows.assign(Ward=np.where(rows.index == 3, "with Mr Smith", "east")).to_csv(table, index=False)
    said = new(
        tmp_path / "trial",
        table,
        models[:2],
        "--positive",
        "scar",
        "--positive",
        FINDING,
        "--group",
        "Sex",
        "--group",
        "Ward",
    )
    assert "one patient may recur" in said.splitlines()[-4] and "No problem" not in said
    text = (tmp_path / "trial/params.yaml").read_text()
    assert "Smith" not in text and "case0" not in text and "positive: [scar, " in text


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--label", "Diagnose"], "did you mean 'diagnosis'"),
        (["--positive", "scars"], "did you mean 'scar'"),
        (["--group", "Diagnosis"], "is the label"),
        (["--image", "Patient ID"], "names an image in"),
        (["--model", "resnet19"], "did you mean 'resnet"),
    ],
)
def test_a_wrong_name_gets_the_nearest_and_leaves_no_project(table, models, tmp_path, more, message):
    with pytest.raises(UserError, match=message):
        new(tmp_path / "trial", table, models, *more)
    assert not (tmp_path / "trial").exists()


@pytest.mark.parametrize("fault", ["rows disagree", "two files", "broken image"])
def test_faulty_data_are_named_and_left_as_they_are(table, models, tmp_path, fault):
    if fault == "rows disagree":
        table.write_text(table.read_text() + f"case000005;{FINDING};other;male;1\n")
    elif fault == "two files":
        shutil.copytree(table.parent / "scans", table.parent / "more")
    else:
        (table.parent / "scans/case000005.png").write_bytes(b"?")
    message = {"rows disagree": "differs between the rows", "two files": "could be", "broken image": "out with --skip"}
    before, place = listing(table.parent), Path.cwd()
    with pytest.raises(UserError, match=message[fault]):
        new(table.parent / "trial", table, models)
    assert listing(table.parent) == before and Path.cwd() == place


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{:.2E}"])
def test_a_number_is_binned_however_it_is_spelled_and_na_is_unknown(table, spelling):
    rows = pd.read_csv(table, sep=";").drop_duplicates("File Name")
    rows.assign(Age=rows.Age.map(spelling.format).mask(rows.Age < 10, "NA")).to_csv(table, index=False)
    found = survey(table, Headers("File Name", "Diagnosis", None, ["Age"]), [FINDING])
    assert found.settings["bins"] == {"age": [54.5]} and found.cases.age.isna().sum() == 20


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_precision_suits_the_machine(table, models, tmp_path, monkeypatch, precision):
    monkeypatch.setattr("fairtrial.training.devices.has_bfloat16", lambda: precision == "bfloat16")
    monkeypatch.setattr("fairtrial.project.creation.training_seconds", lambda project: 0)
    new(tmp_path / "trial", table, models, "--folds", 0)
    project = read_project(params.load(tmp_path / "trial/params.yaml"))
    assert [arm.backbone.precision for _, arm in project.arms("classifier", "main")] == [precision] * 2


def test_the_table_is_read_once_and_hints_name_flags(table, models, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_read", read := mock.Mock(wraps=reading._read))
    monkeypatch.setattr("fairtrial.project.dry_run.try_models", lambda *_: [])
    new(tmp_path / "trial", table, models[:2], "--folds", 0)
    assert read.call_count == 1
    replace_in(table, ";calm;", ";;")
    with pytest.raises(UserError, match=r"has no class \(--blank can be"):
        new(tmp_path / "other", table, models)


def test_a_project_is_never_overwritten(table, models, tmp_path):
    (tmp_path / "trial").mkdir()
    (tmp_path / "trial/params.yaml").write_text("mine")
    with pytest.raises(UserError, match="not an empty folder"):
        new(tmp_path / "trial", table, models)
    assert (tmp_path / "trial/params.yaml").read_text() == "mine"


@pytest.mark.parametrize("text", ["1", "no", "null", "['G']", "a: b", "#", "é 中", "a\nb", "{x}", " a", "1e3", "~"])
def test_a_users_text_stays_that_text_in_the_params(tmp_path, text):
    (tmp_path / "p.yaml").write_text(f"a:\n    b: {inline(text)}\n    c: {inline({text: [text]})}\n", encoding="utf-8")
    assert params.load(tmp_path / "p.yaml") == {"a": {"b": text, "c": {text: [text]}}}


def test_groups_come_from_dicom_tags_and_uncertain_labels_need_a_rule(tmp_path):
    for n in range(12):
        (tmp_path / f"{n}.dcm").write_bytes(
            dicom([n, 99], ViewPosition=["AP", "PA"][n % 2], PatientAge=f"{n + 40:03d}Y")
        )
    pd.DataFrame({"id": range(12), "edema": [1, 0, -1] * 4}).to_csv(table := tmp_path / "labels.csv", index=False)
    with pytest.raises(UserError, match="--uncertain"):
        survey(table, Headers("id", "edema", None, []), [])
    found = survey(table, Headers("id", "edema", None, ["View", "age"], {"uncertain_labels": "negative"}), [])
    assert (found.groups("view"), found.settings["bins"], found.classes) == (["AP", "PA"], {"age": [45.5]}, ["0", "1"])


def test_each_model_reads_its_own_size_up_to_a_stated_limit(table, tmp_path, monkeypatch):
    flags = []
    for name, side in {"small": 48, "large": 96}.items():
        model = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, side, side)})
        timm.models._hub.save_for_hf(model, tmp_path / name, safe_serialization=True)
        flags += ["--model", tmp_path / name]
    monkeypatch.setattr(starter, "LARGEST_ON_CPU", 64)
    said = fairtrial("new", tmp_path / "trial", "--table", table, *COLUMNS, "--group", "Sex", *flags)
    assert "small reads images of its own size, 48 px" in said
    assert "large was made for 96 px. It reads images of 64 px, the limit on this machine" in said
    project = read_project(params.load(tmp_path / "trial/params.yaml"))
    sizes = {one.arm: one.candidates[""].image_size for one in project.trials["classifier", "main"][1]}
    assert project.cohorts["main"].image_size == 64 and sizes == {"small": 48, "large": 64, "balanced": 48}


def test_a_name_of_the_hub_is_passed_on(monkeypatch):
    monkeypatch.setattr(starter, "origin", lambda settings: mock.Mock(revision="a" * 40))
    found = starter.backbones(["hf-hub:MahmoodLab/UNI", "hf-hub:paige-ai/Virchow"], 224, 224, [])
    assert list(found) == ["uni", "virchow"]
    assert found["uni"].settings == {"backbone": {"model": "hf-hub:MahmoodLab/UNI", "revision": "a" * 40}}


def test_the_pages_say_which_arm_was_enlarged(table, models, tmp_path):
    new(project := tmp_path / "trial", table, models[:2], "--folds", 0)
    replace_in(project / "params.yaml", "        plain: {}\n", "        plain: {}\n        large: {image_size: 48}\n")
    replace_in(project / "params.yaml", "seeds: [0, 1]", "seeds: [0]")
    dvc(project, "repro", "report_classifier@main")
    caveat = "Enlarged images: for large, the cohort's 32 px were enlarged to 48 px, which adds no detail."
    assert caveat in json.loads((project / "results/classifier/main/caveats.json").read_bytes())
    assert "were enlarged to 48 px" in (project / "results/classifier/main/report.html").read_text()


def test_plan_counts_unpacked_zips_and_pretrained_weights_and_names_scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_eyes(tmp_path / "eyes", 20)
    Path("raw").mkdir()
    shutil.make_archive("raw/eyes", "zip", "eyes")
    Path("methods").mkdir()
    Path("methods/mine.py").write_text("")
    arms = {"plain": {"backbone": {"model": "test_resnet"}}, "mine": {"script": {"command": "python methods/mine.py"}}}
    cohorts = {"eyes": {"dataset": "eyes", "reader": "manifest", "image_size": 32}}
    trial = {"cohort": "eyes", "train": {"seeds": [0], "arms": arms}}
    project = read_project({"folders": {"eyes": "raw"}, "cohorts": cohorts, "classifier": {"main": trial}})
    project.require_no_problems()
    assert disk.unpacked_zips(project, ["eyes"]) == sum(file.stat().st_size for file in Path("eyes").iterdir())
    assert disk.unpacked_zips(project, []) == 0

    names = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "pytorch_model.bin"]
    files = [mock.Mock(filename=name, file_size=2e9, will_download=True) for name in names]
    monkeypatch.setattr(disk, "origin", lambda settings: mock.Mock(weights=Weights(model="some/model")))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *arguments, **options: files)
    monkeypatch.setattr(disk, "unpacked_zips", lambda project, unprepared: 1e9)
    monkeypatch.setattr(forecast.Rates, "of", lambda self, arm, side: (0, 0))
    said = forecast.forecast(project, measure=True, each_arm=False)
    assert "about 5.0 GB more" in said and "unpacked 1.0" in said and "pretrained weights 4.0" in said
    assert "Arms with a `script` are not counted in the time, memory or disk: mine." in said
    files[2].will_download = False  # one format is there already
    assert disk.pretrained_weights(project) == (0, [])
