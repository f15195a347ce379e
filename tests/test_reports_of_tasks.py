"""A trial of findings or of grades, from `new` to its report, exports and DVC's plots."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import fairtrial
from running import dvc
from tasks import FINDINGS, patients, write_raw


def reported(folder, table, vectors, *flags):
    """The folder of the results, and the thresholds that the arm `plain` recorded."""
    path = write_raw(folder / "raw", table.assign(split=np.repeat(["train", "test"], 200)), vectors)
    given = ["--table", path, "--image", "image", "--features", path.with_name("a.parquet"), "--group", "sex"]
    fairtrial("new", project := folder / "trial", *given, *flags)
    dvc(project, "repro", "report_classifier")
    runs = json.loads((project / "data/runs/classifier/main/runs.json").read_bytes())["runs"]
    thresholds = next(run["about"]["threshold"] for run in runs if run["arm"] == "plain")
    return project / "results/classifier/main", thresholds


def lines(file):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in file.read_text().splitlines() if "| " in line]


def test_a_report_of_findings_lists_those_left_out_and_plots_their_mean(tmp_path):
    table, vectors = patients()
    labels = [word for name in [*FINDINGS, "Hernia"] for word in ("--label", name)]
    results, thresholds = reported(tmp_path, table.assign(Hernia=table.index < 12), vectors, "--findings", *labels)
    first_screen = (results / "report.html").read_text().partition("<h2>")[0]
    assert re.search("Findings left out:.*Hernia", first_screen) and "at detecting 3 findings" in first_screen
    shown = {line[0]: line[-1] for line in lines(results / "paper/findings.md") if line[1] == "a"}
    assert shown == {name: f"{thresholds[name]:.3g}" for name in FINDINGS}
    roc = pd.read_csv(results / "roc.csv").query("arm == 'a'")
    mean = pd.read_csv(results / "estimates.csv").query("arm == 'plain' and metric == 'auc'").iloc[0]
    assert pd.isna(mean.finding) and np.trapezoid(roc.tpr, roc.fpr) == pytest.approx(mean.value, abs=0.01)


def test_a_report_of_grades_has_every_grade_and_the_threshold_of_its_cut(tmp_path):
    table, vectors = patients()
    results, thresholds = reported(tmp_path, table, vectors, "--label", "grade", "--ordinal", "--cut", 2)
    shown = {line[0]: line[-1] for line in lines(results / "paper/findings.md") if line[1] == "a"}
    assert shown == {"grade 2 or more": f"{thresholds['>=2']:.3g}", "0": "", "1": "", "2": "", "3": ""}
    matrix = {line[1]: sum(map(float, line[2:])) for line in lines(results / "paper/confusion.md") if line[0] == "a"}
    assert matrix == table.grade[200:].astype(str).value_counts().to_dict()
