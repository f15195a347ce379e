"""The light distribution: its wheel, and its commands where only its own libraries can be imported."""

import json
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from packaging.requirements import Requirement
from running import write_eyes

from fairtrial.config.version import VERSION

LIGHT, WHOLE = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in ("light", "."))
START = """
import sys
sys.modules.update(dict.fromkeys({hidden!r}))
from fairtrial.cli import main
assert main.__file__.startswith({site!r})
main.main()
"""


def normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def closure(requirements):
    found = set()
    for needed in map(Requirement, requirements):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found |= {normal(needed.name), *closure(requires(needed.name) or [])}
    return found


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", site], cwd=ROOT / "light", check=True
    )
    zipfile.ZipFile(next(site.glob("*.whl"))).extractall(site)
    kept = closure(LIGHT["dependencies"]) | {"fairtrial"}
    hidden = [name for name, owners in packages_distributions().items() if not kept & set(map(normal, owners))]
    assert {"torch", "dvc", "mistune", "sklearn", "cv2"} <= set(hidden)

    def run(folder, *arguments):
        command = [sys.executable, "-c", START.format(hidden=hidden, site=str(site)), *arguments]
        return subprocess.run(command, cwd=folder, env={"PYTHONPATH": str(site)}, capture_output=True, text=True)

    return run


def test_it_is_the_same_version_with_the_same_ranges():
    assert LIGHT["version"] == WHOLE["version"] == VERSION
    assert [one for one in LIGHT["dependencies"] if one not in WHOLE["dependencies"] and ";" not in one] == []


def test_audit_writes_its_page(light, tmp_path):
    label = np.arange(200) % 2
    pd.DataFrame({"label": label, "score": 0.1 + label * 0.8, "sex": np.repeat(["f", "m"], 100)}).to_excel(
        tmp_path / "a.xlsx", index=False
    )
    done = light(tmp_path, "audit", "a.xlsx", "--out", "out")
    assert done.returncode == 0 and "ROC" in (tmp_path / "out/report.html").read_text(), done.stderr


def test_audit_ranks_segmenters(light, tmp_path):
    dice = np.random.default_rng(0).beta(8, 2, (3, 40))
    for arm, values in zip("abc", dice, strict=True):
        pd.DataFrame({"case": range(40), "liver": values}).to_csv(tmp_path / f"{arm}.csv", index=False)
    done = light(tmp_path, "audit", "a.csv", "b.csv", "c.csv", "--value", "liver", "--out", "out")
    assert done.returncode == 0 and "Ranking" in (tmp_path / "out/report.html").read_text(), done.stderr


def test_power_reads_the_images_and_other_commands_say_what_to_install(light, tmp_path):
    write_eyes(tmp_path / "eyes", 200)
    claim = {"statement": "a", "comparisons": [{"arm": "a", "metric": "auc", "target": 0.5, "margin": 0.1}]}
    train = {"seeds": [0], "folds": 3, "arms": {"a": {"backbone": {"model": "any"}}}}
    params = {"folders": {"eyes": "eyes"}, "cohorts": {"eyes": {"reader": "manifest", "dataset": "eyes"}}}
    params["classifier"] = {"a": {"cohort": "eyes", "train": train, "judge": {"claims": {"a": claim}}}}
    (tmp_path / "params.yaml").write_text(json.dumps(params))
    done = light(tmp_path, "power")
    assert "test images and 3 runs: half-width" in done.stdout, done.stderr
    model = str(ROOT / "tests/released/0415a13/data/models/classifier/lesions/timm.seed0.safetensors")
    for command in (["check"], ["plan"], ["init", "new"], ["predict", model, "eyes"]):
        done = light(tmp_path, *command)
        assert done.returncode == 2 and "Install the whole of fairtrial" in done.stderr, done.stderr
