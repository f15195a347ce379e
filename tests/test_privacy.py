"""Patients' data stay put. Every id, name and note here holds a marker, and every image a magenta square."""

import base64
import io
import json
import re
import shlex
import shutil
import zlib
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, fairtrial
from PIL import Image
from running import call, commit, dvc, shell

from fairtrial.cohorts.cohort import Cohort, image_hash
from fairtrial.config import layout, params
from fairtrial.config.errors import UserError
from fairtrial.pipeline.resolution import as_yaml
from fairtrial.reporting.answer import answer
from fairtrial.reporting.cohort import data_card
from fairtrial.reporting.figures import as_svg, new_axes, save_pdf, styled
from fairtrial.reporting.html import embedded, photograph
from fairtrial.reporting.notebook import notebook_text
from fairtrial.reporting.trial import FinishedTrial
from fairtrial.storage.feature_files import FeatureFile
from fairtrial.storage.text_files import Vectors
from fairtrial.trials.external_cohort import ExternalCohort

MARKER, MAGENTA = "Quixotte", (255, 0, 255)
WEIGHTS = ROOT / "tests/released/0415a13/weights"
DINO = f"{{model: {WEIGHTS / 'dino'}, revision: sha-03c4a5d3c2a3}}"
BERT = f"{{model: {WEIGHTS / 'bert'}, revision: sha-d03983045995}}"
PARAMS = f"""\
folders: {{clinic: clinic, archive: archive}}
cohorts:
  clinic:
    reader: manifest
    dataset: clinic
    image_size: 64
    columns: {{subject: patient_id, label: diagnosis}}
    positive: sick
    attributes: [ward]
    tone: {{estimators: [lightness], quantile: 0.5}}
    missing_images: skip
    unreadable_images: skip
  archive: {{reader: folders, dataset: archive, image_size: 16, positive: sick}}
text:
  clinic:
    reporters:
      notes: {{engine: notes}}
      written: {{engine: transformers, weights: {BERT}, prompt: Describe.}}
    encoder: {{weights: {BERT}}}
classifier:
  clinic:
    cohort: clinic
    train:
      seeds: [0]
      save_weights: [plain]
      settings: &probe {{backbone: {DINO}, image_size: 16}}
      arms: {{plain: {{}}}}
    judge: &judge {{resamples: 100}}
  archive:
    cohort: archive
    train: {{seeds: [0], folds: 2, settings: *probe, arms: {{plain: {{}}, other: {{method: balance_classes}}}}}}
    judge:
      resamples: 100
      claims:
        gain: {{statement: It gains, comparisons: [{{arm: other, control: plain, metric: auc, margin: 0.001}}]}}
fairmoe:
  clinic:
    cohort: clinic
    train:
      seeds: [0]
      save_weights: [method]
      settings:
        attribute: ward
        prompts: [calm, inflamed]
        backbone: {{image: {DINO}, text: {BERT}, width: 4, max_tokens: 8, frozen_trunk: true}}
        image_size: 16
        train: {{epochs: 1, batch_size: 16}}
      arms: {{method: {{experts: {{layers: [embedding_image], num_experts: 3, top_k: 2}}}}}}
    judge: *judge
skewprune:
  clinic:
    cohort: clinic
    train:
      seeds: [0]
      save_weights: [method]
      settings:
        network: {{family: vit, patch_size: 16, width: 8, depth: 1, heads: 2}}
        train: {{epochs: 1}}
        finetune: {{epochs: 1}}
      arms: {{method: {{prune: [patches], scoring: {{ratio: 0.25}}, mechanism_cases: 2}}}}
    judge: *judge
fedmme:
  clinic:
    cohort: clinic
    train:
      seeds: [0]
      save_weights: [method]
      settings:
        image_size: 16
        partition: {{clients: 2, kind: iid, min_cases: 4}}
        backbone: {{name: resnet10t, width: 0.016}}
        train: {{epochs: 1}}
      arms: {{method: {{side: {{kind: reports, reporter: written, width: 2}}}}}}
    judge: *judge
"""
RECIPE = (
    f"classes: [well, sick]\nimage_size: 16\nsettings: {{method: moments, model: {DINO}, side: {{kind: reports}}}}\n"
)
RECIPE += f"reporter: {{engine: notes}}\nencoder: {{weights: {BERT}}}\n"


def picture(seed):
    pixels = np.random.default_rng(seed).integers(90, 200, (64, 64, 3), np.uint8)
    pixels[4:20, 4:20] = MAGENTA
    return Image.fromarray(pixels)


def write_data(project):
    """With each oddity that earns a remark: a copy under another label, and a flat, a missing and a broken image."""
    rows = []
    for n in range(48):
        path = Path(f"{MARKER}_folder{n // 2:02d}", f"{MARKER}_file{n:02d}.png")
        (project / "clinic" / path).parent.mkdir(parents=True, exist_ok=True)
        picture(n).save(project / "clinic" / path)
        private = {"patient_id": f"{MARKER}_id{n // 2:02d}", "text": f"{MARKER}_note{n:02d}", "name": f"Don {MARKER}"}
        label, ward = ("well", "sick")[n // 2 % 2], ("=east", "west")[n // 4 % 2]
        rows.append({"image": path.as_posix(), "diagnosis": label, "ward": ward, **private})
    pd.DataFrame(rows).to_csv(project / "clinic/manifest.csv", index=False)
    files = [project / "clinic" / row["image"] for row in rows]
    shutil.copy(files[40], files[42])
    Image.new("RGB", (64, 64), MAGENTA).save(files[44])
    files[45].unlink()
    files[46].write_text("broken")
    for n in range(41):
        (folder := project / "archive" / ("well", "sick")[n % 2]).mkdir(parents=True, exist_ok=True)
        picture(100 + n % 40).save(folder / f"{MARKER}_{n:02d}.png")
    (folder / f"letter.{MARKER}").write_text("Dear colleague")


def reporter(settings, prompt):
    def report(name):  # in words that the tiny encoder knows, so that each has its own vector
        return " ".join([MARKER, name, *(("calm", "red", "pink", "even")[int(digit, 16) % 4] for digit in name[:12])])

    return lambda images: [{key: (report(image_hash(image)), "stop") for key, image in images.items()}]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    fairtrial("init", project := tmp_path_factory.mktemp("project"))
    (project / layout.PARAMS).write_text(PARAMS)
    write_data(project)
    with patch("fairtrial.text.local.local_engine", reporter):
        dvc(project, "repro", FAIRTRIAL_WORKERS="1", FAIRTRIAL_DEVICE="cpu")
    commit(project)
    return project


@pytest.fixture
def project(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(project := shutil.copytree(finished, tmp_path / "project", symlinks=True))
    monkeypatch.setenv("FAIRTRIAL_STORE", "data/store")
    return project


def layers(content):
    """The content, and whatever is packed within it."""
    yield content
    if content.startswith(b"PAR1"):
        yield pd.read_parquet(io.BytesIO(content)).to_csv().encode()
    for stream in re.findall(rb"stream\n(.*?)\nendstream", content, re.DOTALL) if content.startswith(b"%PDF") else ():
        with suppress(zlib.error):  # a PDF's letters take two bytes each, and kerning parts them
            yield re.sub(rb"\)[-\d.\s]+\(|\0", b"", zlib.decompress(stream))
    for encoded in re.findall(rb";base64,([\w+/=\s]+)", content.replace(b"&#10;", b"")):
        yield from layers(base64.b64decode(encoded))


def rasters(file):
    found = [one for one in layers(file.read_bytes()) if one.startswith((b"\x89PNG", b"\xff\xd8"))]
    return [np.asarray(Image.open(io.BytesIO(one)).convert("RGB"), int) for one in found]


def leaks(file):
    found = list(layers(file.read_bytes()))
    named = any(MARKER.lower().encode() in one.lower() for one in [file.name.encode(), *found])
    shown = any((np.abs(image - MAGENTA).max(axis=2) < 40).any() for image in rasters(file))
    return named or shown or b"/Subtype /Image" in found[0]  # no PDF of ours has a raster


def files_in(*folders):
    return [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]


def taken_by_git():
    listed = call(".", "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [Path(name) for name in listed.split("\0") if name]


def said(page):
    return " ".join(re.sub(r"<style.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL).split())


def test_no_report_export_summary_or_model_and_nothing_in_git_names_or_shows_a_patient(project):
    shared = [*files_in(layout.RESULTS, layout.SUMMARY, layout.MODELS), *taken_by_git()]
    assert {".html", ".ipynb", ".svg", ".pdf", ".tex", ".csv", ".lock", ".safetensors"} <= {
        one.suffix for one in shared
    }
    assert len(list(layout.RESULTS.glob("*/clinic/report.html"))) == 4
    assert [file for file in shared if leaks(file)] == []
    # A feature map has other colours than its image.
    assert not [file for file in files_in(layout.RESULTS / "skewprune") if rasters(file)]


@styled()
def test_a_planted_leak_is_found_in_each_kind_of_file(tmp_path):
    titled, pictured = new_axes(2, 2, left=0.5), new_axes(2, 2, left=0.5)
    titled.set_xlabel(f"AVA {MARKER}")
    pictured.imshow(picture(0))
    planted = {"photograph.html": photograph(picture(0), "", "").markup}
    for name, axes in (("text", titled), ("image", pictured)):
        save_pdf(axes.figure, tmp_path / f"{name}.pdf")
        planted[f"{name}.svg"] = as_svg(axes.figure)
        planted[f"{name}.html"] = embedded(as_svg(axes.figure).encode(), "image/svg+xml", "", "").markup
        planted[f"{name}.ipynb"] = notebook_text({"text/html": planted[f"{name}.html"]})
    for name, text in planted.items():
        (tmp_path / name).write_text(text)
    pd.DataFrame({"note": [MARKER * 9]}).to_parquet(tmp_path / "table.parquet")
    assert [file.name for file in tmp_path.iterdir() if not leaks(file)] == []


def test_what_commands_write_of_patients_stays_out_of_git(project):
    Path(".gitignore").write_text(
        "/clinic\n/archive\n/src\n/results\n/data/[!s]*\n"
    )  # without our data/store or sheets
    shutil.rmtree("data/store")
    Path("recipe.yaml").write_text(RECIPE)
    table = pd.read_csv("clinic/manifest.csv").rename(columns={"diagnosis": "label"})
    for name, rows in (("north", table[:20]), ("south", table[20:40])):
        rows.to_csv(f"clinic/{name}.csv", index=False)
        fairtrial("site", f"clinic/{name}.csv", "--recipe", "recipe.yaml", "--out", f"sites/{name}", "--trusted")
    fairtrial("combine", "sites/north", "sites/south", "--out", "sites/both")
    model = layout.MODELS / "classifier/clinic/plain.seed0.safetensors"
    printed = fairtrial("predict", model, "clinic/manifest.csv", "--skip", "--out", out := Path("notes/new [1].csv"))
    fairtrial(*shlex.split(printed.partition("labels: fairtrial")[2]), "--resamples", 100)
    for command in (["check", "--sheets"], ["errors", "skewprune/clinic"], ["errors", "fedmme/clinic"], ["power"]):
        fairtrial(*command)

    assert [file for file in [*taken_by_git(), *files_in("sites", "audit")] if leaks(file)] == []
    assert not {*files_in("sites", "data/store", layout.SHEETS), out} & set(taken_by_git())
    assert list(pd.read_csv(out))[:-3] == ["case", "diagnosis", "ward", "patient_id"] and leaks(out)
    assert leaks(layout.SHEETS / "clinic.png")
    assert "Maps of units" in (layout.SHEETS / "errors-skewprune-clinic-method.html").read_text()
    assert f"{MARKER}_note" in (layout.SHEETS / "errors-fedmme-clinic-method.html").read_text()
    assert "data/sheets/clinic.png" in dvc(project, "check-ignore", "data/sheets/clinic.png")


def test_predictions_are_refused_where_git_would_take_them_all_the_same(project):
    Path("tracked.csv").write_text("mine")
    with Path(".gitignore").open("a") as ignored:
        ignored.write("!wanted.csv\n")
    commit(project)
    model = layout.MODELS / "classifier/clinic/plain.seed0.safetensors"
    for out in ("tracked.csv", "wanted.csv"):
        with pytest.raises(UserError, match="would hold patient data"):
            fairtrial("predict", model, "archive", "--out", out, "--force")
    assert Path("tracked.csv").read_text() == "mine" and not Path("wanted.csv").exists()


def test_without_ids_every_page_speaks_of_images_and_says_that_patients_may_recur(project):
    folder = layout.RESULTS / "classifier/archive"
    page = (folder / "report.html").read_text().partition("<summary>Provenance")[0]
    first_screen, methods = said(page.partition("<details")[0]), (folder / "paper/methods.txt").read_text()
    assert "on 41 images, which are 40 without copies" in first_screen and "patients may recur" in first_screen
    assert "padded with black to a square" in methods and "counted as one, and 1 image repeated another" in methods
    power = fairtrial("power").partition("classifier.archive")[2].partition("\n\n")[0]
    summary = (layout.SUMMARY / "index.html").read_text()
    assert "patients may recur" in summary.partition("<details")[0] and "test images" in power
    exports = [file.read_text() for file in folder.glob("paper/*") if file.suffix in (".md", ".tex", ".txt")]
    for text in (said(page), said(summary), power, *exports):
        assert not re.findall(r"(?i)(?:\d|more|test|the|\||&) (?:patients|subjects)\b.{0,30}|No patient was in", text)
    with_ids = layout.RESULTS / "classifier/clinic"
    assert "No patient was in more than one set" in (with_ids / "paper/methods.txt").read_text()
    assert "may recur" not in (with_ids / "report.html").read_text()


@pytest.mark.parametrize(
    ("unit", "fit", "counted", "fitted"),
    [("lesion", "crop", "40 lesions", "cut to its central square"), ("study", "stretch", "40 studies", "stretched")],
)
def test_pages_follow_the_cohorts_card_but_not_a_split_that_folds_replaced(project, unit, fit, counted, fitted):
    for name in ("archive", "clinic"):
        card = json.loads((path := layout.COHORTS / name / "card.json").read_bytes())
        card["settings"] |= {"fit": fit, "exclude": [f"{MARKER}*"]}
        path.write_text(json.dumps(card | {"unit": unit, "typed_remarks": [["leakage", "Leakage: in its own split"]]}))
    folded, fixed = (FinishedTrial("classifier", name) for name in ("archive", "clinic"))
    first_screen = said(answer(folded).markup)
    assert f"41 images of {counted}" in first_screen and f"Only {unit} ids: patients may recur" in first_screen
    assert fitted in folded.methods["Data"] and MARKER not in folded.provenance().markup
    assert "its own split" not in first_screen + data_card(folded).markup
    assert "its own split" in answer(fixed).markup and "its own split" in data_card(fixed).markup


def test_an_external_cohort_without_ids_gets_its_own_caveat(project):
    abroad = ExternalCohort("abroad", Cohort.read(layout.COHORTS / "archive"))
    (layout.RUNS / "classifier/clinic/external.json").write_text(json.dumps({"abroad": abroad.summary()}))
    told = [caveat.text for caveat in FinishedTrial("classifier", "clinic").caveats if "may recur" in caveat.text]
    assert len(told) == 1 and "abroad" in told[0]


def test_no_csv_file_holds_a_live_formula(project):
    cells = {cell for file in layout.RESULTS.rglob("*.csv") for cell in pd.read_csv(file, dtype=str).stack().dropna()}
    assert "'=east" in cells and not [cell for cell in cells if cell.startswith("=")]


def traces_of(patient):
    """Whatever would give this patient away, as bytes."""
    cohort = Cohort.read(layout.COHORTS / "clinic")
    row = np.flatnonzero(cohort.cases.subject == patient)[0]
    case, vectors = cohort.cases.iloc[row], Vectors.read(layout.VECTORS / "clinic/written.safetensors")
    [encoder] = layout.FEATURES.glob("classifier/clinic/*")
    texts = {"id": patient, "file": Path(case.case).stem, "note": case.note, "hash": case.image_hash}
    return {name: text.encode() for name, text in texts.items()} | {
        "pixels": cohort.images[row, 40].tobytes(),
        "vector": vectors.distinct[vectors.index[row]].tobytes(),
        "features": FeatureFile(encoder.name).read([case.image_hash])[0].tobytes(),
    }


def test_the_manuals_steps_remove_a_patient_everywhere(project, tmp_path, capsys):
    dvc(project, "config", "--local", "core.site_cache_dir", tmp_path / "index")
    dvc(project, "remote", "add", "--default", "team", remote := tmp_path / "remote")
    dvc(project, "status")
    dvc(project, "push", "--quiet", "--run-cache")
    fairtrial("errors", "fedmme/clinic")
    traces = traces_of(patient := f"{MARKER}_id03")

    def found(folder):
        contents = [one for file in files_in(folder) for one in layers(file.read_bytes())]
        return {name for name, trace in traces.items() if any(trace in one for one in contents)}

    assert found(remote) == found(".dvc/cache") == set(traces) and found("data/store") >= {"hash", "vector", "features"}
    assert found(tmp_path / "index") == {"file"}
    values = params.load()  # three trials are given up, so that there are retired results
    del values["classifier"]["archive"], values["cohorts"]["archive"], values["folders"]["archive"]
    layout.PARAMS.write_text(as_yaml({key: values[key] for key in values if key not in ("fairmoe", "skewprune")}))
    table = pd.read_csv("clinic/manifest.csv")
    table[table.patient_id != patient].to_csv("clinic/manifest.csv", index=False)
    shutil.rmtree(f"clinic/{MARKER}_folder03")
    steps = re.search(r"## Removing a patient.*?```sh\n(.*?)```", (ROOT / "docs/teams.md").read_text(), re.DOTALL)[1]
    with chdir(tmp_path):
        shell(project, steps.replace("/shared/fairtrial", str(remote)))

    assert found(tmp_path) == set() and not files_in(layout.RETIRED, layout.SHEETS)
    traces = traces_of(f"{MARKER}_id04")
    assert found(remote) == set(traces) and found("data/store") >= {"hash", "vector", "features"}
