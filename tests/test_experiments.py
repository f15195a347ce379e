"""`dvc exp run` and the team's recipe in a project from `fairtrial init`, whose images lie where git would see them."""

import re
import shutil

import pytest
from helpers import ROOT, fairtrial
from running import call, commit, dvc, ran, shell, write_eyes

PARAMS = """\
folders:
  eyes: my scans [1]
cohorts:
  eyes: {reader: manifest, dataset: eyes, image_size: 64}
skewprune:
  eyes:
    cohort: eyes
    train:
      seeds: [0]
      settings:
        network: {family: vgg11, width: 0.02}
        train: {epochs: 1}
        finetune: {epochs: 1}
      arms: {plain: {}}
"""
SEEDS = "skewprune.eyes.train.seeds"


@pytest.fixture
def project(tmp_path):
    fairtrial("init", project := tmp_path / "project")
    (project / "params.yaml").write_text(PARAMS)
    commit(project)
    write_eyes(project / "my scans [1]", 20)
    return project


def everything_in_git(project):
    return call(project, "git", "rev-list", "--all", "--objects") + call(project, "git", "ls-files")


def test_a_queued_experiment_finds_the_package_the_data_and_the_store(project):
    queue, run_all = re.findall(r"^dvc exp run .*", (ROOT / "docs/teams.md").read_text(), re.MULTILINE)
    call(project, *queue.replace(".lesions.", ".eyes.").split(), "train_skewprune", "-S", f"{SEEDS}=[0, 1]")
    assert "0 stored, 2 to train" in call(project, *run_all.split())
    assert list(project.glob("data/store/runs/*/result.json"))
    assert len(call(project, "git", "for-each-ref", "refs/exps/??/*/*").splitlines()) == 1
    assert not re.search("scans|eye\\d|fairtrial", everything_in_git(project))
    assert len(list(project.glob("my scans*/*"))) == 21


@pytest.mark.parametrize("forgotten", [False, True])
def test_an_experiment_in_the_workspace_commits_no_image(project, forgotten):
    if forgotten:  # the line in .gitignore is lost after the first run
        dvc(project, "repro", "fetch")
        call(project, "git", "checkout", ".gitignore")
    assert "now listed in .gitignore" in dvc(project, "exp", "run", "fetch")
    commit(project)
    assert "scans" not in everything_in_git(project)


def test_the_teams_recipe_gives_a_clone_everything(tmp_path):
    fairtrial("init", project := tmp_path / "project")
    (project / "params.yaml").write_text(PARAMS)
    write_eyes(project / "my scans [1]", 20)
    dvc(project, "repro")
    sharing, joining = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/teams.md").read_text(), re.DOTALL)[:2]
    shell(project, sharing.replace("/shared/fairtrial", str(tmp_path / "remote")))
    assert "scans" not in everything_in_git(project)

    call(tmp_path, "git", "clone", "--quiet", project, clone := tmp_path / "clone")
    shutil.rmtree(project / ".dvc/cache")
    output = shell(clone, joining)
    report = "results/skewprune/eyes/report.html"
    assert (clone / report).read_bytes() == (project / report).read_bytes() and not ran(output)
