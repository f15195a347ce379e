"""Saved models outside the pipeline: `predict`, `site` and `combine`."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import fairtrial, run_trial
from PIL import Image
from safetensors.numpy import load_file
from toys import ARMS, toy_study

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


def site(tmp_path, manifest, name, rows, **changes):
    (tmp_path / "recipe.yaml").write_text(json.dumps(RECIPE | changes))
    fairtrial("site", manifest(f"{name}.csv", rows), "--recipe", "recipe.yaml", "--out", name)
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
    assert read_model_card(tmp_path / model)["format"] == 2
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
