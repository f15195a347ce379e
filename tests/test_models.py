"""Saved models outside the pipeline: `predict`, `site` and `combine`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, fairtrial, run_trial
from PIL import Image
from running import write_eyes
from safetensors.numpy import load_file
from toys import ARMS, toy_study

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Manifest
from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.storage.model_files import read_model_card
from fairtrial.studies.fedmme.study import study
from fairtrial.text.describe import describe
from fairtrial.text.embed import embed_reports
from fairtrial.text.settings import Encoder, Supplied

ENCODER = {"weights": {"model": "sentence-transformers/all-MiniLM-L6-v2"}}
PLAIN = {"experts": {"layers": []}, "sinkhorn": {"weight": 0}}
RECIPE = {"classes": ["benign", "malignant"], "image_size": 16, "settings": ARMS["fedmme"] | {"train": {"epochs": 20}}}


@pytest.fixture
def manifest(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def manifest(name, rows):
        cases = cohort.cases.loc[rows]
        for row, case in cases.case.items():
            Image.fromarray(np.array(cohort.images[row])).save(f"{case}.png")
        cases = cases.assign(image=cases.case + ".png", label=np.array(cohort.classes)[cases.label], text=cases.note)
        cases[["image", "label", "subject", "text", "tone"]].to_csv(name, index=False)
        return name

    return manifest


@pytest.mark.parametrize(
    ("name", "arm"),
    [
        ("fairmoe", {"backbone": {"frozen_trunk": True}, "train": {"augment": {"flip": "none", "rotate": 0}}}),
        ("fairmoe", PLAIN | {"objective": "linear_probe"}),
        ("skewprune", {}),
        ("fedmme", {"side": {"kind": "reports"}}),
        ("fedmme", {"method": "fedavg"}),
        ("fedmme", {"method": "majority"}),
    ],
)
def test_a_kept_model_predicts_what_its_run_did(cohort, tmp_path, manifest, name, arm):
    own = toy_study(name, cohort)
    if "side" in arm:
        own = study({"notes": embed_reports(describe(cohort, Supplied(engine="notes")), Encoder(**ENCODER))})
    run = run_trial(own, cohort, tmp_path, ARMS[name], {"arm": arm}, save_weights=["arm"], seeds=[3])["predictions"]
    run = run.query("split == 'test'")
    fairtrial("predict", "models/arm.seed3.safetensors", manifest("new.csv", cohort.cases.split == "test"))
    table = pd.read_csv("predictions.csv")
    np.testing.assert_allclose(table.score_malignant, run.score, atol=1e-5)
    assert (table.prediction == "malignant").tolist() == (run.prediction == "1").tolist()
    estimates = audit("predictions.csv", positive="malignant", resamples=100).estimates
    accuracy = estimates.query("metric == 'accuracy' and attribute == ''").value.item()
    assert accuracy == pytest.approx((run.prediction == run.label).mean()) and "tone" in set(estimates.attribute)


def site(tmp_path, manifest, name, rows, *flags, **changes):
    (tmp_path / "recipe.yaml").write_text(json.dumps(RECIPE | changes))
    fairtrial("site", manifest(f"{name}.csv", rows), "--recipe", "recipe.yaml", "--out", name, *flags)
    return name


def test_three_sites_make_one_voting_ensemble(cohort, tmp_path, manifest):
    text = {"reporter": {"engine": "notes"}, "encoder": ENCODER}
    text["settings"] = RECIPE["settings"] | {"side": {"kind": "reports"}}
    sites = [site(tmp_path, manifest, f"site{n}", range(30 * n, 30 * n + 30), **text) for n in range(3)]
    fairtrial("combine", *sites[:2], "--out", "two")
    fairtrial("combine", "two", sites[2], "--out", "all")
    manifest("new.csv", range(90, 120))
    for model in (*sites, "all"):
        fairtrial("predict", model, "new.csv", "--out", f"{model}.out.csv")
    *each, joint = (pd.read_csv(f"{model}.out.csv") for model in (*sites, "all"))
    np.testing.assert_allclose(joint.score_benign, np.mean([one.score_benign for one in each], 0))
    assert joint.prediction.tolist() == pd.concat([one.prediction for one in each], axis=1).mode(axis=1)[0].tolist()
    assert (joint.prediction == joint.label).mean() > 0.8

    exported = (tmp_path / sites[0]).read_bytes()
    assert not [word for word in (b"case0", b"subject0", b"lesion", str(tmp_path).encode()) if word in exported]
    assert {name.split(".")[0] for name in load_file(sites[0])} == {"0/vision", "0/reduce", "0/head"}
    with pytest.raises(UserError, match="would vote twice"):
        fairtrial("combine", "all", sites[1], "--out", "again")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"classes": ["malignant", "benign"]}, "classes"), ({"image_size": 32}, "image size: 32 against 16")],
)
def test_sites_that_disagree_are_refused(tmp_path, manifest, change, message):
    sites = site(tmp_path, manifest, "a", range(4)), site(tmp_path, manifest, "b", range(4, 8), **change)
    with pytest.raises(UserError, match=f"disagree on {message}"):
        fairtrial("combine", *sites, "--out", "all")


def test_predict_loses_nothing_and_names_what_it_cannot_read(tmp_path, manifest):
    model = site(tmp_path, manifest, "model", range(4))
    assert read_model_card(tmp_path / model)["format"] == 4
    (tmp_path / "case000001.png").write_bytes(b"broken")
    (tmp_path / "case000002.png").rename("=cmd.png")
    for arguments, message in (
        ([model, "."], "case000001.png is not a readable image"),
        ([model, "model.csv", "--out", "model.csv", "--force"], "choose another --out"),
        (["model.csv", "."], "not a fairtrial model"),
    ):
        with pytest.raises(UserError, match=message):
            fairtrial("predict", *arguments)
    fairtrial("predict", model, ".", "--skip")
    assert pd.read_csv("predictions.csv").case.tolist() == ["'=cmd.png", "case000000.png", "case000003.png"]


def test_a_site_that_is_run_again_does_not_vote_twice(tmp_path, manifest):
    quick = {"settings": RECIPE["settings"] | {"train": {"epochs": 1}}}
    first = site(tmp_path, manifest, "first", range(30), "--name", "North", **quick)
    fairtrial("combine", first, site(tmp_path, manifest, "other", range(30, 60), **quick), "--out", "both")
    for name, rows, flags in (
        ("named", range(60, 90), ["--name", "north"]),
        ("seeded", range(30), []),
        ("grown", range(31), []),
    ):
        site(tmp_path, manifest, name, rows, *flags, seed=1, **quick)
        with pytest.raises(UserError, match=f"{name} repeats a site of both, which would vote twice"):
            fairtrial("combine", "both", name, "--out", "twice")


def own_model(labels, **settings):
    """A classifier from a user's table of these labels, in turn. Returns its cohort."""
    write_eyes(Path("eyes"), 48)
    table = pd.read_csv("eyes/manifest.csv").drop(columns="label")
    table = table.assign(finding=np.resize(labels, 48), MRN=table.index // 2, age=table.index + 30, name="=Smith")
    table.to_csv("eyes/manifest.csv", index=False)
    values = {"columns": {"label": "finding", "subject": "MRN"}, "bins": {"age": [50]}, "image_size": 16} | settings
    prepare(Manifest(reader="manifest", dataset="eyes", **values), Folder(Path("eyes")), Path("cohort"))
    probe = {"backbone": {"model": str(ROOT / "tests/released/0415a13/weights/dino"), "revision": "sha-03c4a5d3c2a3"}}
    cohort = Cohort.read(Path("cohort"))
    run_trial(toy_study("classifier", cohort), cohort, Path(), probe, {"arm": {}}, save_weights=["arm"])
    return cohort


def audited_as_printed(*flags):
    printed = fairtrial("predict", "models/arm.seed0.safetensors", "eyes/manifest.csv", *flags)
    fairtrial(*shlex.split(printed.partition("labels: fairtrial")[2]), "--resamples", 100)
    return pd.read_csv("audit/estimates.csv", keep_default_na=False).query("metric == 'accuracy'").set_index("group")


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (["well", "sick"], {"positive": "sick"}),
        (["-ve", "+ve"], {"positive": "+ve"}),
        (["0", "1"], {}),
        (["a", "b", "unknown"], {"blank_labels": "class"}),
        (["a", "b", "c"], {}),
        (["a", "b", "c"], {"positive": "b"}),
        (["Edema|Mass", "Mass", "No Finding", "Edema"], {"positive": "Edema"}),
        (["0", "1", "2", "3"], {"positive": ["2", "3"]}),
        (["Edema|Mass", "Mass", "No Finding", "Nodule"], {"positive": ["Edema", "Nodule"]}),
        (["a", "b", "c"], {"classes": [{"name": "mild", "of": ["a", "c"]}, {"name": "grave", "of": ["b"]}]}),
        (["0", "1", "", "-1"], {"blank_labels": "negative", "uncertain_labels": "positive"}),
        (["0", "1", "0", "1", "", "-1"], {"blank_labels": "skip", "uncertain_labels": "skip"}),
    ],
)
def test_the_audit_command_that_predict_prints_reads_the_table_as_the_cohort_did(manifest, labels, settings):
    cohort = own_model(labels, **settings)
    found = audited_as_printed()
    called = pd.read_csv("predictions.csv", dtype=str).set_index("case").prediction.str.lstrip("'")
    right = called[cohort.cases.case].to_numpy() == np.array(cohort.classes)[cohort.cases.label]
    assert float(found.value[""]) == pytest.approx(right.mean())
    assert (found.cases[""], found.subjects[""]) == (len(cohort.cases), cohort.cases.subject.nunique())
    assert found.cases["<50"] == (cohort.cases.age == "under 50").sum()


def test_predict_writes_further_columns_only_on_request_and_audit_counts_only_labelled_test_rows(manifest):
    own_model(["0", "1"])
    table = pd.read_csv("eyes/manifest.csv", dtype=str).assign(split=["train"] * 8 + ["test"] * 40)
    table.assign(finding=table.finding[:-4]).to_csv("eyes/manifest.csv", index=False)
    assert audited_as_printed().cases[""] == 36
    assert list(pd.read_csv("predictions.csv"))[:-3] == ["case", "finding", "age", "split", "mrn"]
    assert "=Smith" not in audited_as_printed("--keep", "Name", "--force").index
    assert set(pd.read_csv("predictions.csv").name) == {"'=Smith"}
    with pytest.raises(UserError, match="did you mean 'name'"):
        audited_as_printed("--keep", "nane", "--force")
