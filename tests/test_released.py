"""What was released still works: its names, commands, params and stored files. `released/record.py` recorded them."""

import json
import shutil
from functools import reduce
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, fairtrial
from released.record import arguments, commands, write_images

from fairtrial import layout, params
from fairtrial.cohorts.checksums import raw_folder
from fairtrial.cohorts.cohort import Cohort
from fairtrial.evaluation.results import Evaluation
from fairtrial.text.files import Vectors, read_reports

RELEASED = ROOT / "tests/released"
INTERFACE = json.loads((RELEASED / "interface.json").read_text())
STUDIES = ("fairmoe", "skewprune", "fedmme")


def accepts(now, then):
    """Whether every call that fitted the arguments `then` fits those of `now`."""
    now, then = now.split(), then.split()
    by_place = [one.rstrip("=") for one in then if not one.startswith("*")]
    if [one.rstrip("=") for one in now[: len(by_place)]] != by_place:
        return False
    optional = {one.strip("*="): one.endswith("=") for one in now}
    was_optional = {one.strip("*="): one.endswith("=") for one in then}
    kept = all(name in optional and optional[name] >= was for name, was in was_optional.items())
    return kept and all(optional[name] for name in optional.keys() - was_optional.keys())


@pytest.mark.parametrize(
    ("now", "fits"),
    [("a b= *c=", True), ("a b= d= *c=", True), ("b= a *c=", False), ("a b *c=", False), ("a b=", False)],
)
def test_a_changed_signature_is_noticed(now, fits):
    assert accepts(now, "a b= *c=") == fits


def test_every_name_is_importable_from_its_old_place_and_takes_its_old_arguments():
    broken = []
    for place, then in INTERFACE["names"].items():
        module, _, name = place.partition(":")
        try:
            value = reduce(getattr, name.split("."), import_module(module))
        except (ImportError, AttributeError):
            broken.append(place)
            continue
        if then is not None and not accepts(arguments(value), then):
            broken.append(f"{place}({then})")
    assert broken == []


def test_every_command_keeps_its_flags():
    now = commands()
    assert {name: [flag for flag in flags if flag in now[name]] for name, flags in INTERFACE["commands"].items()} == (
        INTERFACE["commands"]
    )


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A project as the release left it."""
    monkeypatch.chdir(shutil.copytree(RELEASED / "1", tmp_path / "project"))
    shutil.copy(RELEASED / "params.yaml", layout.PARAMS)
    shutil.rmtree(layout.RAW)
    write_images(Path())
    return layout.RAW / "spots/manifest.csv"


def test_released_params_pass_the_check(stored):
    assert "No problem found: 2 cohorts, 3 trials, 6 runs." in fairtrial("check")
    assert params.read("skewprune.lesions.train.settings.size", int) == 64


def test_checksums_cohorts_reports_and_vectors_open(stored):
    assert raw_folder(layout.CHECKSUMS / "spots.json") == stored.parent
    spots, lesions = (Cohort.read(layout.COHORTS / name) for name in ("spots", "lesions"))
    assert spots.images.shape == (len(spots.cases), 16, 16, 3) and set(spots.cases.age) == {"under 60", "60 and over"}
    reports = read_reports(layout.REPORTS / "lesions/notes.parquet")
    vectors = Vectors.read(layout.VECTORS / "lesions/notes.safetensors")
    assert reports.text.tolist() == lesions.cases.note.tolist()
    assert vectors.distinct[vectors.index].shape == (30, 384)


def test_runs_refill_the_store(stored):
    assert "6 runs" in fairtrial("refill")


@pytest.mark.parametrize("study", STUDIES)
def test_a_model_predicts_what_its_run_did(stored, study):
    fairtrial("predict", layout.MODELS / study / "lesions/method.seed0.safetensors", stored)
    now = pd.read_csv("predictions.csv").assign(case=lambda table: table.case.str.removesuffix(".png"))
    then = pd.read_parquet(layout.RUNS / study / "lesions/predictions.parquet").query("arm == 'method'")
    np.testing.assert_allclose(now.set_index("case").score_malignant[then.case], then.score, atol=1e-4)


def test_a_site_file_joins_a_new_one(stored):
    fairtrial("predict", "site.safetensors", stored)
    pd.testing.assert_frame_equal(pd.read_csv("predictions.csv"), pd.read_csv("site.csv"), atol=1e-4)
    Path("recipe.yaml").write_text(json.dumps(json.loads(Path("recipe.yaml").read_text()) | {"seed": 1}))
    fairtrial("site", stored, "--recipe", "recipe.yaml", "--out", "new")
    assert "an ensemble of 2" in fairtrial("combine", "site.safetensors", "new", "--out", "both")


@pytest.mark.parametrize("study", STUDIES)
def test_results_open_whole_and_make_their_pages(stored, study):
    from fairtrial.reporting.paper import methods
    from fairtrial.reporting.summary import write_summary
    from fairtrial.reporting.trial import Trial

    folder = layout.RESULTS / study / "lesions"
    Evaluation.read(folder).write("again")
    for name in ("claims.csv", "comparisons.csv", "estimates.csv"):
        then = pd.read_csv(folder / name)
        pd.testing.assert_frame_equal(pd.read_csv(f"again/{name}")[then.columns], then)

    trial = Trial(study, "lesions")
    assert trial.caveats() == json.loads((folder / "caveats.json").read_text())
    assert "one seed cannot settle" in trial.verdicts() or "too small" in trial.verdicts()
    assert "Training took" in " ".join(methods(trial))
    write_summary("released", [(study, "lesions")], Path("summary"))
    page = Path("summary/index.html").read_text()
    assert f"{layout.STUDIES[study]}: lesions" in page and "Synthetic data" in page and "Single models" in page
