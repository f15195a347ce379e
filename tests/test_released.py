"""What a release's manual showed still works, and what it stored still opens. `released/record.py` recorded both."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, fairtrial
from released.record import manual, write_images

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.download.checksums import raw_folder
from fairtrial.cohorts.settings import Manifest, Phantoms
from fairtrial.config import layout, params
from fairtrial.config.errors import UserError
from fairtrial.config.renamed import NEW_NAMES
from fairtrial.config.settings import parse
from fairtrial.evaluation.results import Evaluation
from fairtrial.reporting.summary import summarise
from fairtrial.storage.model_files import read_model
from fairtrial.storage.run_records import read_record
from fairtrial.storage.text_files import Vectors, read_reports
from fairtrial.studies import registry
from fairtrial.text.describe import describe
from fairtrial.text.settings import Reporter

RELEASED = ROOT / "tests/released"
RELEASES = ("559a089", "0415a13")
AS_THEN = {"fit": "crop", "pixel_spacing": "false", "clip_outliers": "false", "transparent": "black"}
MANIFEST = layout.RAW / "spots/manifest.csv"


def stored_files(pattern):
    """(release, path within its project)."""
    found = [(name, path) for name in RELEASES for path in sorted((RELEASED / name).glob(pattern))]
    return [(name, path.relative_to(RELEASED / name).as_posix()) for name, path in found]


@pytest.fixture(autouse=True)
def stored(request, tmp_path, monkeypatch):
    """A project as the release left it."""
    parametrised = getattr(request.node, "callspec", None)
    release = parametrised.params.get("release", RELEASES[-1]) if parametrised else RELEASES[-1]
    monkeypatch.chdir(shutil.copytree(RELEASED / release, tmp_path / "project"))
    shutil.rmtree(layout.RAW)
    write_images(Path())


def test_the_manuals_commands_keep_their_flags_and_its_names_their_arguments():
    now = manual()
    for name, words in json.loads((RELEASED / "manual.json").read_text()).items():
        assert [word for word in now[name] if word in words.split()] == words.split(), name


def test_the_latest_params_pass_the_check():
    assert "No problem found: 2 cohorts, 4 trials, 13 runs." in fairtrial("check")


@pytest.mark.parametrize("release", RELEASES[:1])
def test_params_in_other_spellings_are_told_the_changelogs_names(release):
    with pytest.raises(UserError, match=r"unknown key 'size' \(it is now called 'image_size'\)"):
        fairtrial("check")
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [old for old, new in NEW_NAMES.items() if f"| `{old}` | `{new}` |" not in changelog] == []
    renamed = re.sub(r"\w+(?=:)", lambda key: NEW_NAMES.get(key[0], key[0]), layout.PARAMS.read_text())
    layout.PARAMS.write_text(renamed)
    assert "No problem found: 2 cohorts, 3 trials, 6 runs." in fairtrial("check")


@pytest.mark.parametrize("release", RELEASES)
def test_checksums_cohorts_reports_and_vectors_open(release):
    assert raw_folder(layout.CHECKSUMS / "spots.json") == MANIFEST.parent
    spots, lesions = (Cohort.read(layout.COHORTS / name) for name in ("spots", "lesions"))
    assert spots.images.shape == (len(spots.cases), 16, 16, 3) and set(spots.cases.age) == {"under 60", "60 and over"}
    assert Manifest(**spots.card["settings"]).image_size == Phantoms(**lesions.card["settings"]).image_size == 16
    assert "subset" in [remark.kind for remark in spots.remarks]
    reports = read_reports(layout.REPORTS / "lesions/notes.parquet")
    vectors = Vectors.read(layout.VECTORS / "lesions/notes.safetensors")
    assert reports.text.tolist() == lesions.cases.note.tolist() and len(vectors.distinct[vectors.index]) == 30


def test_reports_in_a_releases_store_are_found(monkeypatch, capsys):
    monkeypatch.setenv("FAIRTRIAL_STORE", "data/store")
    reporter = parse(Reporter, params.load()["text"]["lesions"]["reporters"]["written"], "reporter")
    now = describe(Cohort.read(layout.COHORTS / "lesions"), reporter)
    assert "30 stored, 0 to write" in capsys.readouterr().out
    then = read_reports(layout.REPORTS / "lesions/written.parquet")
    pd.testing.assert_frame_equal(now, then)
    made_by = Vectors.read(layout.VECTORS / "lesions/written.safetensors").made_by
    assert now.attrs["reporter"] == then.attrs["reporter"] == made_by["reporter"]


@pytest.mark.parametrize(("release", "runs"), [("559a089", 6), ("0415a13", 13)])
def test_runs_open_with_their_settings_and_refill_the_store(release, runs):
    assert f"{runs} runs" in fairtrial("refill")
    for folder in layout.RUNS.glob("*/*"):
        for run in read_record(folder)["runs"]:
            assert registry.arm_class(folder.parent.name).model_validate(run["about"]["settings"]).train.batch_size < 9


@pytest.mark.parametrize(("release", "model"), stored_files("data/models/*/*/*"))
def test_a_model_predicts_what_its_run_did(release, model):
    fairtrial("predict", model, MANIFEST)
    now = pd.read_csv("predictions.csv").assign(case=lambda table: table.case.str.removesuffix(".png"))
    then = pd.read_parquet(layout.RUNS / Path(model).parent.relative_to(layout.MODELS) / "predictions.parquet")
    then = then[then.arm == Path(model).name.partition(".")[0]]
    now = now.set_index("case").loc[then.case]
    np.testing.assert_allclose(now.score_malignant, then.score, atol=1e-4)
    # Rounding, which differs between CPUs, decides a case on the threshold. One model learnt nothing, and has many.
    clear = (then.score - (read_model(Path(model))[0].get("threshold") or 0.5)).abs().to_numpy() > 1e-4
    assert (now.prediction == "malignant")[clear].tolist() == (then.prediction == "1")[clear].tolist()


@pytest.mark.parametrize(("release", "site"), stored_files("site*.safetensors"))
def test_a_site_file_predicts_as_it_did_and_joins_a_new_one(release, site):
    fairtrial("predict", site, MANIFEST, "--keep", "age")
    pd.testing.assert_frame_equal(
        pd.read_csv("predictions.csv"), pd.read_csv(Path(site).with_suffix(".csv")), atol=1e-4
    )
    recipe = RELEASED / RELEASES[-1] / Path(site.replace("site", "recipe")).with_suffix(".yaml")
    MANIFEST.write_text("".join(MANIFEST.read_text().splitlines(keepends=True)[:-1]))  # another site's cases
    Path("recipe").write_text(recipe.read_text() + "".join(f"{key}: {value}\n" for key, value in AS_THEN.items()))
    fairtrial("site", MANIFEST, "--recipe", "recipe", "--out", "new", "--trusted")
    assert re.search("an ensemble of 2|the sums of 2 sites", fairtrial("combine", site, "new", "--out", "both"))


@pytest.mark.parametrize("first", ["data/models/classifier/lesions/worst.seed0.safetensors", "site_sums.safetensors"])
def test_a_model_of_format_2_opens_as_the_one_that_it_was_saved_from(first):
    card, weights = read_model(Path(first))
    second, theirs = read_model(RELEASED / "format2" / Path(first).name.replace(".seed0", ""))
    assert second["format"] == 2 and second | {"format": 1, "checksum": ""} == card | {"checksum": ""}
    np.testing.assert_equal(theirs, weights)


@pytest.mark.parametrize(("release", "folder"), stored_files("results/*/*"))
def test_results_open_whole_and_make_a_summary(release, folder):
    Evaluation.read(Path(folder)).write("again")
    for name in ("claims.csv", "comparisons.csv", "estimates.csv"):
        then = pd.read_csv(Path(folder, name)).replace("more patients", "more subjects", regex=True)
        pd.testing.assert_frame_equal(pd.read_csv(f"again/{name}")[then.columns], then)
    summarise("released", [(Path(folder).parent.name, "lesions", "Title: lesions")], Path("summary"))
    page = Path("summary/index.html").read_text()
    assert "Title: lesions" in page and "Synthetic data" in page and "Single models" in page
