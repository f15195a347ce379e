"""A real `dvc repro` of a tiny profile, from a built wheel. The tests share it, and each leaves it up to date."""

import json
import os
import re
import runpy
import shutil
import sys
from contextlib import chdir, contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import ROOT, fairtrial
from running import ENVIRONMENT, call, commit, dvc, kill_at, ran, write_eyes

from fairtrial.config import params
from fairtrial.pipeline import links, runner
from fairtrial.storage.digests import file_digest

EYES = 22


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The package, built as a wheel and installed outside the checkout."""
    folder, pip = tmp_path_factory.mktemp("installed"), [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    call(ROOT, sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    call(folder, *pip, "install", "--no-deps", "--no-index", "--target", "site", *folder.glob("*.whl"))
    paths = {"PATH": f"{folder}/site/bin{os.pathsep}{ENVIRONMENT['PATH']}", "PYTHONPATH": f"{folder}/site"}
    # Stages that run in this process have the same code as the wheel.
    with patch.dict(ENVIRONMENT, paths), patch.object(links, "PACKAGE", folder / "site/fairtrial"):
        yield folder / "site/fairtrial"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, installed):
    """The project, killed once while describing and once while training, and the output of the run that finished it."""
    project = tmp_path_factory.mktemp("project")
    call(project, "fairtrial", "init", ".")
    assert (project / "src/fairtrial").resolve() == installed
    shutil.copy(ROOT / "tests/tiny.yaml", project / "params.yaml")
    write_eyes(project / "data/raw/eyes", EYES)
    dvc(project, "repro", "prepare", "generate")

    # After the lookup and one batch of 4; then in the middle of the second run, which leaves drafts behind.
    kill_at(project, "describe", tmp_path_factory.mktemp("stall"), event="sqlite3.connect", path="store/reports", nth=3)
    second_run = {"event": "os.rename", "path": "store/runs", "nth": 4, "FAIRTRIAL_WORKERS": "1"}
    kill_at(project, "train_skewprune", tmp_path_factory.mktemp("stall"), **second_run)
    output = call(project, "dvc", "repro", "report_skewprune", FAIRTRIAL_WORKERS="2") + dvc(project, "repro")
    commit(project)
    return project, output


@pytest.fixture
def project(finished):
    return finished[0]


@contextmanager
def edited(project, file, old, new):
    path = project / file
    content = path.read_bytes()
    assert old.encode() in content
    path.write_bytes(content.replace(old.encode(), new.encode(), 1))
    try:
        yield
    finally:
        path.write_bytes(content)
        call(project, "git", "checkout", "--quiet", ".")
        dvc(project, "checkout", "--quiet", "--force")


def test_every_trial_has_verdicts_and_a_report(project):
    verdicts = json.loads((project / "summary/metrics.json").read_text())
    for study, trial in (("fairmoe", "lesions"), ("skewprune", "lesions"), ("fedmme", "eyes")):
        page = (project / "results" / study / trial / "report.html").read_text()
        assert f'class="claim {verdicts["outcomes"][study][trial]["accuracy"]}"' in page
        assert ("Synthetic data" in page) == (trial == "lesions")
        assert not re.search(r"(src|href)=\"https?:|Traceback|Warning:", page)
    assert verdicts["fairmoe"]["lesions"]["accuracy"] != "undefined"
    tracked = call(project, "git", "ls-files", "data", "results", "summary").split()
    assert {Path(file).name for file in tracked} == {"metrics.json"}


def test_a_second_run_does_nothing(project):
    assert not ran(dvc(project, "repro"))


def test_a_killed_run_redoes_only_unfinished_work(finished):
    assert f"reports: 4 stored, {EYES - 4} to write" in finished[1]
    assert "train skewprune lesions\nruns: 1 stored, 5 to train" in finished[1]


def test_an_uninterrupted_run_in_one_process_gives_the_same_bytes(project, tmp_path, monkeypatch, capsys):
    files = [
        project / "data/reports/eyes/describe.parquet",
        project / "data/runs/skewprune/lesions/predictions.parquet",
    ]
    before = [file.read_bytes() for file in files]
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns(".dvc")))
    for output in ("data/reports/eyes", "data/runs/skewprune"):
        shutil.rmtree(output)
    runner.run_stage("describe", "eyes")
    runner.run_stage("train", "skewprune", "lesions")
    assert capsys.readouterr().out.count(": 0 stored") == 2
    assert [file.relative_to(project).read_bytes() for file in files] == before


def test_a_changed_parameter_reruns_one_study_and_shows_in_the_metrics(project):
    with edited(project, "params.yaml", "ratio: 0.25", "ratio: 0.5"):
        output = dvc(project, "repro")
        assert ran(output) == {
            "resolve",
            "summary",
            *(f"{verb}_skewprune@lesions" for verb in ("train", "judge", "report")),
        }
        assert "runs: 3 stored, 3 to train" in output
        changed = json.loads(dvc(project, "metrics", "diff", "--json"))
        assert set(changed) - {"summary/metrics.json"} == {"results/skewprune/lesions/metrics.json"}
        assert "scoring.ratio" in dvc(project, "params", "diff", "HEAD")
        plots = json.loads(dvc(project, "plots", "diff", "HEAD", "--json").splitlines()[-1])["data"]
        points = plots["results/skewprune/lesions/roc.csv"][0]["content"]["data"]["values"]
        assert len({(point["rev"], point["arm"]) for point in points}) == 4


def test_changed_code_retrains_one_study(project):
    with edited(project, "src/fairtrial/studies/fedmme/study.py", "\n        scores.mean(0),", "\n        scores[0],"):
        output = call(project, "dvc", "repro", "train_fedmme")
        assert ran(output) == {"resolve", "train_fedmme@eyes"} and "runs: 0 stored, 4 to train" in output
        stale = set(json.loads(dvc(project, "status", "--json")))
        assert stale - {"summary"} == {"judge_fedmme@eyes", "report_fedmme@eyes"}


def test_an_edited_row_image_or_method_is_seen(project):
    for file, old, stage in (
        ("data/raw/eyes/manifest.csv", "eye0.png,0", "fetch@eyes"),
        ("data/raw/eyes/eye0.png", "IEND", "fetch@eyes"),
        ("methods/logit_adjustment.py", "1.0", "resolve"),
    ):
        with edited(project, file, old, old[:-1] + "1"):
            assert stage in json.loads(dvc(project, "status", "--json"))


@pytest.fixture
def s3():
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "http://{}:{}".format(*server.get_host_and_port())
    client = boto3.client("s3", "us-east-1", endpoint_url=address, aws_access_key_id="a", aws_secret_access_key="b")
    client.create_bucket(Bucket="team")
    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_DEFAULT_REGION": "us-east-1"}
    yield address, client, keys | {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
    server.stop()


def test_a_clone_gets_everything_from_s3_and_trains_only_a_new_seed(project, tmp_path, s3):
    address, client, keys = s3
    call(tmp_path, "git", "clone", "--quiet", project, clone := tmp_path / "clone")
    call(clone, "fairtrial", "init", ".")
    for folder in (project, clone):
        dvc(folder, "remote", "add", "--local", "--default", "--force", "team", "s3://team/trials")
        dvc(folder, "remote", "modify", "--local", "team", "endpointurl", address)
    dvc(project, "push", "--run-cache", **keys)
    pushed = {item["ETag"].strip('"') for item in client.list_objects_v2(Bucket="team")["Contents"]}
    assert file_digest(project / "summary/index.html", "md5") in pushed
    assert not pushed & {file_digest(file, "md5") for file in project.glob("data/raw/eyes/*")}

    dvc(clone, "pull", **keys)
    for file in (*project.glob("results/*/*/*.*"), *project.glob("summary/*"), *project.glob("data/models/*/*/*")):
        assert (clone / file.relative_to(project)).read_bytes() == file.read_bytes()
    assert not ran(dvc(clone, "repro", "--allow-missing")) and not (clone / "data/raw").exists()

    output = dvc(clone, "exp", "run", "--allow-missing", "-S", "fedmme.eyes.train.seeds=[0, 1, 2]")
    assert ran(output) == {
        "resolve",
        "summary",
        *(f"{verb}_fedmme@eyes" for verb in ("train", "judge", "report")),
    }
    assert "runs: 4 stored, 2 to train" in output
    call(clone, "git", "commit", "--quiet", "--all", "-m", "a third seed")
    assert "seeds" in dvc(clone, "params", "diff", "HEAD~", "HEAD")
    assert "fedmme/eyes/metrics.json" in dvc(clone, "metrics", "diff", "HEAD~", "HEAD")


def test_a_folder_remote_carries_the_run_cache(project, tmp_path):
    """A result that no commit's lock file names is still not computed twice."""
    call(tmp_path, "git", "clone", "--quiet", project, clone := tmp_path / "clone")
    call(clone, "fairtrial", "init", ".")
    for folder in (project, clone):
        dvc(folder, "remote", "add", "--local", "--default", "--force", "team", tmp_path / "remote")
    dvc(project, "push", "--run-cache")
    (clone / "dvc.lock").unlink()
    output = dvc(clone, "repro", "--pull", "train_fairmoe")
    assert "is cached" in output and ran(output) == {"workspace", "resolve"}


@pytest.fixture
def tab():
    from playwright.sync_api import sync_playwright

    browser = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not browser and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH, or CHROMIUM")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser) as chromium:
        yield chromium.new_context(offline=True, viewport={"width": 1280, "height": 800}).new_page()


def test_the_pages_answer_at_once_fit_a_phone_print_their_groups_and_fetch_nothing(project, tmp_path, tab):
    table = project / "data/runs/fairmoe/lesions/predictions.parquet"
    fairtrial("audit", table, "--compare", "fairmoe:clip", "--resamples", "100", "--out", tmp_path)
    with chdir(project):
        fairtrial("errors")
    reports, requests = [tmp_path / "report.html", *project.glob("results/*/*/report.html")], []
    summary, errors = project / "summary/index.html", next(project.glob("data/sheets/errors-*.html"))
    tab.on("request", lambda request: requests.append(request.url))
    for page in [summary, *reports]:
        tab.goto(page.as_uri())
        first = tab.locator(".badge:visible, .claim:visible, .warnings:visible").all()
        assert tab.locator(".badge:visible").count() == (3 if page == summary else 1)
        assert max(one.bounding_box()["y"] + one.bounding_box()["height"] for one in first) <= 800, page
        assert tab.evaluate("document.documentElement.scrollHeight") <= 2500, page
        assert not re.search(r"\b(tpr|fpr|eod|eopp1|auc)\b", tab.inner_text("main")), page

    tab.set_viewport_size({"width": 700, "height": 800})  # A4 between its margins
    tab.emulate_media(media="print")
    tab.goto((project / "results/skewprune/lesions/report.html").as_uri())
    assert "tone: darker" in tab.inner_text("main") and tab.locator(".claim").is_visible()
    assert tab.locator("summary:visible").count() == 0
    box = tab.locator("table.groups").bounding_box()
    assert box["x"] + box["width"] <= 700

    tab.emulate_media(media="screen")
    for page, width in product([summary, errors, *reports], (1280, 375)):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(page.as_uri())
        assert tab.evaluate(FAULTS) == [], (page, width)
    assert len(reports) == 4 and not [url for url in requests if not url.startswith(("file:", "data:"))]


@pytest.mark.parametrize("command", [["show"], ["diff", "HEAD"]])
def test_dvc_draws_curves_by_arm_and_by_group(project, tmp_path, tab, command):
    scripts = ROOT / "tests/vega/node_modules"
    if not scripts.is_dir() and not os.environ.get("CI"):
        pytest.skip("needs npm, with which `make test` installs Vega")

    def serve(route):
        name = re.search(r"npm/([\w-]+)@", route.request.url)[1]
        route.fulfill(path=scripts / name / "build" / f"{name}.min.js")

    dvc(project, "plots", *command, "--out", tmp_path)
    tab.route(re.compile("^https?:"), serve)
    tab.goto((tmp_path / "index.html").as_uri())
    # Each plot is drawn again as SVG, whose lines can be counted.
    drawn = tab.evaluate(
        """async text => Promise.all([...text.matchAll(/var spec = (.*);/g)].map(async ([_, spec]) => {
            const holder = document.createElement("div");
            await vegaEmbed(holder, JSON.parse(spec), {renderer: "svg"});
            return [JSON.parse(spec).title, holder.querySelectorAll(".mark-line path[d]").length];
        }))""",
        (tmp_path / "index.html").read_text(),
    )
    lines = {re.sub(".*results/skewprune/lesions/", "", title): count for title, count in drawn}
    revisions = len(command)
    assert lines["roc.csv"] == 2 * revisions and lines["learning.csv"] == 2 * revisions
    assert lines["roc_by_group.csv"] >= 2 * 3 * revisions
    tab.wait_for_function(f"document.querySelectorAll('.vega-embed canvas').length == {len(drawn)}")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 1280


FAULTS = """() => {
    document.querySelectorAll("details").forEach(one => one.open = true);
    const all = selector => [...document.querySelectorAll(selector)];
    const spills = one => one.getBoundingClientRect().right > innerWidth + 1 && !one.closest(".scroll");
    const overflows = cell => cell.scrollWidth > cell.clientWidth + 1;
    const bare = heading => !heading.nextElementSibling;
    return [
        ...all("main *").filter(spills).map(one => `beyond the page: ${one.outerHTML.slice(0, 80)}`),
        ...all("td, th").filter(overflows).map(one => `overlaps its neighbour: ${one.textContent}`),
        ...all("img").filter(one => !one.naturalWidth).map(one => `broken: ${one.alt}`),
        ...all("h2, h3, summary").filter(bare).map(one => `empty: ${one.textContent}`),
        ...document.body.innerText.match(/Traceback|\\w+Warning|import \\w|show\\(|\\bnan\\b/g) ?? [],
    ];
}"""


def test_the_exports_hold_the_verdicts(project):
    folder = project / "results/skewprune/lesions"
    claim = json.loads((folder / "metrics.json").read_text())["claims"]["accuracy"]
    for name in ("claims.md", "claims.tex"):
        table = (folder / "paper" / name).read_text().replace("$-$", "-")
        assert re.search(rf"\{claim['difference']:+z.3f} \(.*{claim['outcome'].replace('_', ' ')}", table)
    assert "with 3 seeds" in (methods := (folder / "paper/methods.txt").read_text()) and "Synthetic" in methods
    assert "For unpruned, nothing was pruned." in methods and "For skewprune, pruning removed the 25%" in methods
    assert re.search(r"skewness \[1\].*\[1\] Paxton", methods, re.DOTALL)
    assert (folder / "paper/forest.pdf").read_bytes().startswith(b"%PDF") and list(folder.glob("paper/*roc*.svg"))


def test_a_mistake_stops_the_first_stage_before_it_trains(project):
    with edited(project, "params.yaml", "{kind: reports}", "{kynd: reports}"):
        output = dvc(project, "repro", "--force", "--single-item", "train_fairmoe", check=False)
        assert "unknown key 'kynd'" in output and "runs:" not in output and "Traceback" not in output


def test_an_inactive_environment_is_named(project, tmp_path):
    assert "not active" in call(
        project, shutil.which("sh"), "stages/run.sh", "summary", check=False, PATH=str(tmp_path)
    )


def test_each_stage_needs_only_its_declared_deps(project, tmp_path, monkeypatch):
    """Run each stage in a folder that holds nothing else, and expect the same bytes."""
    monkeypatch.setenv("FAIRTRIAL_STORE", str(project / "data/store"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"))
    for name, stage in params.load(project / "dvc.lock")["stages"].items():
        if name in ("workspace", "resolve"):  # they look at the project itself
            continue
        (folder := tmp_path / name).mkdir()
        monkeypatch.chdir(folder)
        paths = [dep["path"] for dep in stage["deps"]]
        for path in [*paths, *(["data/raw"] if name.startswith("prepare") else [])]:  # its checksums stand for it
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(project / path)
        script, *arguments = stage["cmd"].split()[3:]
        runpy.run_path(f"stages/{script}.py")["main"](*arguments)
        for out in (Path(out["path"]) for out in stage["outs"]):
            for file in filter(Path.is_file, [out, *out.rglob("*")]):
                assert file.read_bytes() == (project / file).read_bytes(), (name, file)
