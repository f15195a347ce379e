"""Every command of the README's short paths and of the guides, on generated files in the layouts that they name."""

import json
import re
from contextlib import chdir
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import trial
from helpers import ROOT, fairtrial
from PIL import Image
from ruamel.yaml import YAML
from running import commit, dvc, shell
from tasks import FINDINGS, as_lists, patients
from test_tutorial import films

from fairtrial.config import params
from fairtrial.config.merging import merge

README = (ROOT / "README.md").read_text(encoding="utf-8")
GUIDES = re.findall(r"\(docs/([\w-]+)\.md\)", README.partition("**Guides.**")[2].partition("\n")[0])
# A small model stands in for the default one, and a small size for its own.
QUICKER = " --model timm/resnet18.a1_in1k --image-size 32"


def blocks(page):
    text = README if page == "README" else (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def commands(page):
    return [block for language, block in blocks(page) if language == "sh"]


def run(folder, block):
    """With `new` on images made quicker."""
    return shell(folder, re.sub(r"^fairtrial new .*--image .*", lambda line: line[0] + QUICKER, block, flags=re.M))


def outcomes(project):
    claims = json.loads((project / "results/classifier/main/metrics.json").read_bytes())["claims"]
    return {name: claim["outcome"] for name, claim in claims.items()}


def write_films(folder, count, seed, table):
    """`table` makes the columns from the files' names and their labels."""
    folder.mkdir(parents=True)
    names, labels = [], []
    for place, label, image in films(count, seed):
        Image.fromarray(image).save(folder / f"film{place}.png")
        names, labels = [*names, f"film{place}.png"], [*labels, label]
    return pd.DataFrame(table(names, np.array(labels)))


def two_groups(count, first, second):
    return np.where(np.arange(count) % 4 < 2, first, second)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guides")
    write_films(
        folder / "scans",
        60,
        0,
        lambda files, sick: {"File": files, "Diagnosis": np.where(sick, "pneumonia", "clear"), "Patient ID": range(60)},
    ).assign(Sex=two_groups(60, "F", "M")).to_csv(folder / "scans/labels.csv", index=False)
    for seed, site in enumerate(("north", "south", "new"), 1):
        table = write_films(
            folder / site, 24, seed, lambda files, sick: {"image": files, "label": np.where(sick, "pneumonia", "clear")}
        )
        table.assign(view=two_groups(24, "AP", "PA")).to_csv(folder / site / "manifest.csv", index=False)
    grades = write_films(folder / "eyepacs", 60, 4, lambda files, sick: {"image": files, "level": 2 * sick})
    grades.assign(level=grades.level + two_groups(60, 0, 1)).to_csv(folder / "eyepacs/trainLabels.csv", index=False)

    people, vectors = patients(count=120)
    nih = write_films(folder / "nih", 120, 5, lambda files, sick: {"Image Index": files})
    nih["Finding Labels"] = as_lists(people.assign(Edema=np.arange(120) % 2))
    nih.assign(**{"Patient Gender": people.sex}).to_csv(folder / "nih/Data_Entry_2017.csv", index=False)
    scores = {name: 0.3 * nih["Finding Labels"].str.contains(name) + np.linspace(0, 0.6, 120) for name in FINDINGS}
    nih[["Image Index"]].assign(**scores).head(110).to_csv(folder / "preds.csv", index=False)

    cases = {"id": people.image, "Diagnosis": np.where(people.Edema, "tumour", "normal"), "Sex": people.sex}
    pd.DataFrame(cases).to_csv(folder / "cases.csv", index=False)
    np.save(folder / "uni.npy", vectors)
    noisy = vectors + 1.5 * np.random.default_rng(1).normal(size=vectors.shape)
    pd.DataFrame({"id": people.image, "vector": list(noisy)}).to_parquet(folder / "virchow.parquet")

    runs = trial({"new": 2, "baseline": 1}, cases=200, seeds=1).rename(columns={"subject": "patient_id"})
    number = runs.case.astype(int)
    runs.assign(age=30 + number % 50, view=np.where(number % 2, "AP", "PA")).to_csv(
        folder / "predictions.csv", index=False
    )
    graded = runs.assign(label=runs.label + number % 3)
    graded.assign(score=(graded.label + runs.score - 0.5).clip(0, 3)).to_csv(folder / "grades.csv", index=False)
    rng = np.random.default_rng(0)
    pd.DataFrame({"name": people.image, "sex": people.sex}).to_csv(folder / "scans.csv", index=False)
    for arm in ("unet", "vit"):
        (folder / "results" / arm).mkdir(parents=True)
        dice = {"name": people.image, "liver": rng.beta(8, 2, 120), "spleen": rng.beta(6, 2, 120)}
        pd.DataFrame(dice).to_csv(folder / "results" / arm / "dice.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def own_images(folder):
    first, *others = commands("own-data")
    run(folder, first)
    commit(project := folder / "my-trial")
    return project, "".join(run(project, block) for block in others)


def test_each_guide_with_commands_is_run():
    """The other commands of `teams` are run by the tests of experiments, of pages and of privacy."""
    here = {"own-data", "embeddings", "findings", "audit", "pages", "teams", "federation"}
    assert {page for page in GUIDES if commands(page)} == here
    ours = "".join(block for page in here for block in commands(page))
    short_paths = re.findall(r"^fairtrial (?:new|audit) .*", README, re.M)
    assert len(short_paths) == 3 and [line for line in short_paths if line not in ours] == []


def test_own_images_lead_to_a_verdict_and_to_predictions(own_images):
    project, said = own_images
    assert outcomes(project)["positive_control"] == "holds" and "alike_by_sex" in said
    assert len(pd.read_csv(project / "predictions.csv")) == 60


def test_results_are_looked_into_renamed_and_compared(own_images):
    project, _ = own_images
    for language, block in blocks("pages"):
        if language == "yaml":
            named = merge(params.load(project / "params.yaml"), YAML(typ="safe").load(block))
            YAML().dump(named, project / "params.yaml")
        else:
            run(project, block)
    assert len(list(project.glob("data/sheets/*.*"))) > 2 and (project / "dvc_plots/index.html").exists()
    assert "Sex: Female" in (project / "results/classifier/main/paper/groups.md").read_text()


def test_the_store_is_planned_pruned_and_trained_again(own_images):
    project, said = own_images[0], []
    with patch(
        "fairtrial.project.retraining._repro", lambda *arguments: said.append(dvc(project, "repro", *arguments))
    ):
        run(project, commands("teams")[-1])
    assert "runs: 11 stored, 11 to train" in said[-1]


def test_embeddings_lead_to_a_verdict_and_to_predictions(folder):
    first, second = commands("embeddings")
    run(folder, first)
    run(project := folder / "encoders", second)
    assert {"beats_virchow", "alike_by_sex"} < set(outcomes(project)) and outcomes(project)[
        "positive_control"
    ] == "holds"
    assert len(pd.read_csv(project / "predictions.csv")) == 120


def test_findings_and_grades_make_trials(folder):
    for block in commands("findings"):
        run(folder, block)
    assert "Edema" in (folder / "chest/results/classifier/main/paper/findings.md").read_text()
    assert params.load(folder / "eyes/params.yaml")["cohorts"]["main"]["cut"] == ["2"]


def test_each_audit_writes_its_report(folder):
    said = [run(folder, block) for block in commands("audit")]
    assert all("Wrote audit/report.html" in one for one in said) and "holds: new is better than baseline" in said[0]
    names = {}
    with chdir(folder):
        exec(dict(blocks("audit"))["python"], names)
    assert "in gap in error rates" in names["html"]


def test_two_sites_make_one_model(folder):
    recipe = YAML(typ="safe").load(dict(blocks("federation"))["yaml"])
    YAML().dump(recipe | {"image_size": 28}, folder / "recipe.yaml")
    run(folder, commands("federation")[0].replace("predictions.csv", "federated.csv"))
    called = pd.read_csv(folder / "federated.csv")
    assert (called.prediction == called.label).mean() > 0.8


def test_the_papers_profile_is_chosen_as_the_readme_says(tmp_path):
    fairtrial("init", tmp_path)
    (tmp_path / "DIR/milk10k").mkdir(parents=True)
    run(tmp_path, re.search(r"^fairtrial use .*", README, re.M)[0])
    assert params.load(tmp_path / "params.yaml")["folders"]["milk10k"].endswith("DIR/milk10k")
