"""What an audit writes: nothing of a patient's, nothing over a user's file, and no half file."""

import base64
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, fairtrial

from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.reporting.audit import audit_page

TABLE = pd.DataFrame({"label": [0, 1] * 20, "score": np.linspace(0, 0.5, 40) + [0, 0.4] * 20})


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


def marked(rows, images):
    """Every text of a patient's holds `zq`, and every number of theirs 7777."""
    row = np.arange(rows)
    who = row // images
    return pd.DataFrame(
        {
            "case": [f"zq_{n}.png" for n in row],
            "label": row % 2,
            "score": 0.1 + row % 2 * 0.5 + row % 7 / 20,
            "sex": np.where(who % 2, "f", "m"),
            "patient_id": [f"zq{n}" for n in who],
            "Patient's name": [f"Zq{chr(97 + n % 26)}" for n in who],
            "who": [f"Zq{chr(97 + n % 26)}, Ann" for n in who],
            "ref": 777700 + who,
            "scan": [f"zq{n}.dcm" for n in who],
            "notes": np.where(who % 2, "zq is well", "zq is ill"),
            "extra": ["ask zq" if n == 0 else "ab"[n // 2 % 2] for n in row],
            "weight": ["zq refused" if n == 0 else f"{50 + n}" for n in row],
        }
    )


def with_figures(page):
    return page + "".join(base64.b64decode(one).decode() for one in re.findall(r'svg\+xml;base64,([^"]+)', page))


@pytest.mark.parametrize("without", [[], ["patient_id"]])
@pytest.mark.parametrize(("rows", "images"), [(6, 1), (24, 1), (24, 6), (240, 20), (240, 2)])
def test_no_group_or_notice_names_a_patient(rows, images, without):
    found = audit(marked(rows, images).drop(columns=without), resamples=100)
    said = f"{found.estimates.select_dtypes(str).to_csv()} {found.notices}"
    assert not re.search("zq|7777", said.lower())
    assert {"sex"} <= set(found.estimates.attribute) <= {"", "sex", "extra"}


def test_no_file_names_a_patient(tmp_path):
    table = marked(120, 3)
    table.drop(columns="score").to_csv("labels.csv", index=False)
    table[["case", "score"]][3:].to_csv("table.csv", index=False)
    options = ["--labels", "labels.csv", "--subset", "--target", 0.6, "--resamples", 100]
    fairtrial("audit", "table.csv", *options, "--out", "out")
    files = [file for file in (tmp_path / "out").rglob("*.*") if file.suffix != ".pdf"]  # a PDF repeats its SVG
    assert len(files) > 10
    for file in files:
        text = re.sub(r'base64,[^"]+', "", with_figures(file.read_text(encoding="utf-8")))
        assert "zq" not in text.lower(), file
    first_screen = (tmp_path / "out/report.html").read_text(encoding="utf-8").split("<details")[0]
    assert "3 of 120 labelled cases have no prediction" in first_screen and "39 patients" in first_screen


def test_without_ids_a_page_speaks_of_images():
    page = audit_page(audit(TABLE, resamples=100))
    assert "40 images" in page and not re.search(r"\d patients", page) and "patients recur" in page.split("<details")[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metrics.json", '{"auc": 0.9}'),
        ("metrics.json", "[1"),
        ("claims.csv", "claim,amount\n1,2\n"),
        ("estimates.csv", "condition,arm\n"),
        ("report.html", "<p>Mine</p>"),
    ],
)
def test_a_users_file_is_never_replaced(tmp_path, name, content):
    (tmp_path / "out").mkdir()
    (own := tmp_path / "out" / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}, which no audit wrote"):
        fairtrial("audit", "table.csv", "--out", "out")
    if name != "report.html":
        with pytest.raises(UserError, match="which no audit wrote"):
            audit(TABLE, resamples=100).write("out")
    assert list(own.parent.iterdir()) == [own] and own.read_text() == content


@pytest.mark.parametrize("release", ["0415a13", "559a089"])
def test_the_results_of_any_release_are_replaced(tmp_path, release):
    shutil.copytree(next((ROOT / "tests/released" / release).glob("results/*/*/metrics.json")).parent, "out")
    for _ in range(2):
        audit(TABLE, resamples=100).write("out")
    assert set(pd.read_csv("out/estimates.csv").arm) == {"model"}


def test_a_full_disk_leaves_the_earlier_results_whole(tmp_path, monkeypatch):
    audit(TABLE, resamples=100).write("out")
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    later, to_csv = audit(TABLE[:30], resamples=100), pd.DataFrame.to_csv

    def fill_the_disk(table, path, **options):
        to_csv(table[:1], path, **options)
        if path.name == "comparisons.csv":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        later.write("out")
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before
