"""The profiles, inheritance, spellings and the schema."""

import copy
import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
from helpers import ROOT
from running import replace_in
from typer.testing import CliRunner

from fairtrial.cli.main import app
from fairtrial.config import layout, params
from fairtrial.config.errors import UserError
from fairtrial.models.weights import Weights
from fairtrial.pipeline.expansion import expand
from fairtrial.pipeline.validation import read_project
from fairtrial.studies import registry
from fairtrial.text.settings import Served

SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / layout.SCHEMA).read_text()))
VGG = {"family": "vgg11", "width": 0.125, "batch_norm": True}
FIRST = {
    "cohort": "spots",
    "train": {
        "seeds": [0, 1],
        "settings": {"network": VGG, "train": {"lr": 0.5, "epochs": 3}},
        "arms": {"plain": {}, "pruned": {"prune": ["channels"]}, "random": {"extends": "pruned", "rule": "random"}},
    },
    "judge": {
        "claims": {"gain": {"statement": "", "comparisons": [{"arm": "pruned", "control": "plain", "metric": "auc"}]}}
    },
    "published": {"": {"plain": {"auc": 0.9}}},
}


def project_of(study="skewprune", **trials):
    return read_project({"phantoms": {"spots": {}}, study: trials})


def arms_of(project, trial, study="skewprune"):
    assert project.problems == []
    return {planned.arm: planned.candidates[""] for planned in project.trials[study, trial][1]}


def test_a_trial_takes_over_another_and_changes_or_drops_its_parts():
    changes = {"settings": {"train": {"lr": 0.25}}, "arms": {"plain": None, "pruned": {"scoring": {"ratio": 0.5}}}}
    second = {"extends": "first", "cohort": "spots", "train": changes, "judge": {"claims": {"gain": None}}}
    project = project_of(second=second, first=FIRST)
    arms, trial = arms_of(project, "second"), project.trials["skewprune", "second"][0]
    assert list(arms) == ["pruned", "random"] and trial.train.seeds == [0, 1]
    random = arms["random"]
    assert (random.train.lr, random.train.epochs, random.scoring.ratio, random.rule) == (0.25, 3, 0.5, "random")
    assert not trial.judge.claims and not trial.published
    assert arms_of(project, "first") == arms_of(project_of(first=FIRST), "first")


def test_expansion_leaves_its_input_alone():
    values = params.load(ROOT / "profiles/paper.yaml")
    before = copy.deepcopy(values)
    expand(values)
    assert values == before


def test_each_trial_names_its_own_cohort():
    assert project_of(first=FIRST, second={"extends": "first"}).problems == ["skewprune.second.cohort: Field required"]


def test_an_arm_may_have_another_kind_of_network():
    trial = FIRST | {"judge": {}, "published": {}}
    trial["train"] = FIRST["train"] | {"arms": {"vit": {"network": {"family": "vit", "patch_size": 8}}}}
    network = arms_of(project_of(trial=trial), "trial")["vit"].network
    assert (network.family, network.width, network.patch_size) == ("vit", 768, 8)

    settings = {"prompts": ["a", "b"], "backbone": {"clip": "ViT-B-16", "pretrained": "openai", "frozen_trunk": True}}
    towers = {"image": {"model": "a"}, "text": {"model": "b"}}
    arms = {"pair": {"backbone": towers}, "random": {"backbone": {"random": True}}}
    trial = {"cohort": "spots", "train": {"seeds": [0], "settings": settings, "arms": arms}}
    pair, random = (arm.backbone for arm in arms_of(project_of("fairmoe", trial=trial), "trial", "fairmoe").values())
    assert (pair.clip, pair.frozen_trunk, random.clip, random.pretrained) == (None, True, "ViT-B-16", None)


def test_a_section_merges_over_layers_sweeps_and_defaults():
    arms = {"swept": {"finetune": {"batch_size": 8}, "sweep": {"by": "auc", "values": {"train.lr": [0.1, 0.2]}}}}
    settings = {"network": VGG, "train": {"lr": 0.5}, "finetune": {"batch_size": 4, "epochs": 2}}
    project = project_of(trial={"cohort": "spots", "train": {"seeds": [0], "settings": settings, "arms": arms}})
    found = [
        (arm.train.lr, arm.finetune.batch_size, arm.finetune.epochs, arm.finetune.lr)
        for _, arm in project.arms("skewprune", "trial")
    ]
    assert found == [(0.1, 8, 2, 1e-4), (0.2, 8, 2, 1e-4)]


def test_a_published_figure_names_a_metric():
    trial = FIRST | {"published": {"": {"plain": {"AUC": 0.9}}}}
    assert "published: " in " ".join(project_of(first=trial).problems)


@pytest.mark.parametrize("change", [{"window": {"center": 40, "width": 80}}, {"fit": "crop"}, {"transparent": "white"}])
def test_an_external_cohort_is_prepared_as_the_trials_own(change):
    ours = {"reader": "manifest", "dataset": "scans", "window": {"center": 40, "width": 400}}
    train = {"seeds": [0], "settings": {"backbone": {"model": "any"}}, "arms": {"a": {}}}
    values = {"folders": {"scans": "scans"}, "external": {"abroad": {}}}
    values["classifier"] = {"main": {"cohort": "ours", "external": ["abroad"], "train": train}}

    def problems(theirs):
        found = read_project(values | {"cohorts": {"ours": ours, "abroad": theirs}}).problems
        return [problem for problem in found if "external" in problem]

    assert not problems(ours) and f"give abroad the `{next(iter(change))}` of ours" in problems(ours | change)[0]


def test_a_trial_spells_an_attribute_as_its_cohort_does():
    cohort = {"reader": "manifest", "dataset": "eyes", "bins": {"Age": [60]}, "attributes": ["Care Home"]}
    settings = {"attribute": "Age", "partition": {"kind": "site", "column": "Care Home"}}
    judge = {"attributes": ["Age x Care Home"], "posthoc": ["a"], "compare": ["a+by_age:a"]}
    text = {"reporters": {"notes": {"engine": "notes"}}, "encoder": {"weights": {"model": "any"}}}
    trial = {"cohort": "eyes", "train": {"seeds": [0], "settings": settings, "arms": {"a": {}}}, "judge": judge}
    values = {
        "folders": {"eyes": "eyes"},
        "cohorts": {"eyes": cohort},
        "text": {"eyes": text},
        "fedmme": {"trial": trial},
    }
    arm = arms_of(read_project(values), "trial", "fedmme")["a"]
    assert (arm.attribute, arm.partition.column) == ("age", "care_home")


@pytest.mark.parametrize(
    "path", [*sorted(ROOT.glob("profiles/*")), ROOT / "tests/released/0415a13/params.yaml"], ids=lambda path: path.stem
)
def test_the_schema_accepts_the_profiles_and_the_released_params(path):
    SCHEMA.validate(params.load(path))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("epochs: ", "epoch: "),
        ("epochs: ", "epochs: about "),
        ("rule: random", "rule: chance"),
        ("metric: sensitivity, ", ""),
    ],
)
def test_the_schema_refuses_a_mistake(tmp_path, old, new):
    replace_in(path := Path(shutil.copy(ROOT / "profiles/demo.yaml", tmp_path)), old, new)
    assert not SCHEMA.is_valid(params.load(path))


def test_the_paper_profile_is_short():
    assert len((ROOT / "profiles/paper.yaml").read_text().splitlines()) <= 600


@pytest.mark.parametrize(
    "path", [*sorted((ROOT / "profiles").iterdir()), ROOT / "tests/tiny.yaml"], ids=lambda path: path.stem
)
def test_profiles_are_valid(path):
    project = read_project(params.load(path))
    assert project.problems == [] and project.sections.profile == path.stem
    papers = {"skewprune"} if path.stem == "skin" else set(registry.STUDIES) - {"classifier"}
    assert {study for study, _ in project.trials} >= papers


def test_the_committed_params_are_the_demo():
    assert (ROOT / "params.yaml").read_text() == (ROOT / "profiles/demo.yaml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs: ", "epoch: ", "unknown key 'epoch' (did you mean 'epochs'?)"),
        ("epochs: ", "epochs: about ", "train.epochs: Input should be a valid integer"),
        ("epochs: 10", "epochs: true", "'epochs' does not take true"),
        ("control: ensemble", "control: ensamble", "unknown arm 'ensamble' (did you mean 'ensemble'?)"),
        ("save_weights: [fedmme]", "save_weights: [fedmm]", "unknown arm 'fedmm'"),
        ("cohort: clinics", "cohort: clinic", "unknown cohort 'clinic'"),
        ("attribute: tone\n", "attribute: skin\n", "unknown attribute 'skin'"),
        ("metric: auc", "metric: auroc", "unknown metric 'auroc'"),
        ("kind: reports", "kind: reports, reporter: other", "unknown reporter 'other'"),
        ("seeds: [0, 1,", "seeds: [1, 1,", "a seed is listed twice"),
        ("\ntext:", "\nfolders: {odir5k: no/such}\ntext:", "folders.odir5k: the folder no/such does not exist"),
        ("\ntext:", "\ntext: {}\ntext:", "duplicate key"),
        ("lr: 1.0e-3", "rate: 1.0e-3", "unknown key 'rate' (it is now called 'lr')"),
        (
            "extends: fairmoe",
            "extends: fairmo",
            "arms.shuffled.extends: give the name of one other entry, not 'fairmo'",
        ),
        ("clip: {}", "clip: {extends: clip}", "in a circle: clip -> clip"),
        ("\nskewprune:", "\nskewprunes:", "did you mean 'skewprune'"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, old, new, message):
    monkeypatch.chdir(tmp_path)
    replace_in(Path(shutil.copy(ROOT / "profiles/demo.yaml", layout.PARAMS)), old, new)
    error = CliRunner().invoke(app, ["check", "--params-only"]).exception
    assert isinstance(error, UserError) and message in str(error)


def test_use_points_at_data_and_keeps_edited_params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layout.PROFILES.symlink_to(ROOT / "profiles")
    (tmp_path / "my data/odir5k").mkdir(parents=True)
    layout.PARAMS.write_text("mine")
    assert "has no folder rsna" in CliRunner().invoke(app, ["use", "small", "--data", "my data"]).output
    expected = params.load(ROOT / "profiles/small.yaml")
    expected["folders"] = {"odir5k": "my data/odir5k"}
    del expected["downloads"]["odir5k"]
    assert params.load() == expected
    assert (tmp_path / "params.yaml.1.bak").read_text() == "mine"
    assert "did you mean 'small'" in str(CliRunner().invoke(app, ["use", "smal"]).exception)


@pytest.mark.parametrize("path", sorted((ROOT / "profiles").iterdir()), ids=lambda path: path.stem)
def test_every_model_of_a_profile_is_pinned(path):
    parts = read_project(params.load(path)).parts()
    models = [part for part in parts if isinstance(part, Weights | Served)]
    assert models and [part.model for part in models if not re.fullmatch("[0-9a-f]{40}", part.revision or "")] == []
    assert [part for part in parts if isinstance(getattr(part, "pretrained", None), str)] == []


def test_plan_counts_eyepacs_official_test_set():
    from fairtrial.project.forecast import _size

    size = _size("eyepacs", read_project(params.load(ROOT / "profiles/paper.yaml")).cohorts["eyepacs"], {})
    assert (size.cases, size.train) == (88702, 31613)
