import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, run_trial, scores_by_arm
from toys import ARMS, toy_study

from fairtrial.config.errors import UserError

EXAMPLE = "methods.logit_adjustment:train"


@pytest.fixture
def trial(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "methods", "methods")

    def trial(name, **arms):
        arms = {arm: {"own": own, "attribute": "sex"} for arm, own in arms.items()}
        return scores_by_arm(run_trial(toy_study(name, cohort), cohort, tmp_path, ARMS[name], arms))

    return trial


@pytest.mark.parametrize("name", ARMS)
def test_an_own_method_differs_from_its_control_only_by_what_it_changes(trial, name):
    Path("methods/nothing.py").write_text("def train(task, fit):\n    fit(task)\n")
    scores = trial(name, control=None, same={"function": "methods.nothing:train"}, example={"function": EXAMPLE})
    assert np.array_equal(scores["same"], scores["control"])
    assert not np.allclose(scores["example"], scores["control"])


def test_an_edit_to_a_helper_file_trains_the_own_arm_again(trial, capsys):
    Path("methods/mine.py").write_text(
        "from .helper import N\ndef train(task, fit):\n    [fit(task) for _ in range(N)]\n"
    )
    scores = []
    for rounds in (1, 2):
        Path("methods/helper.py").write_text(f"N = {rounds}\n")
        scores.append(trial("fedmme", control=None, mine={"function": "methods.mine:train"})["mine"])
    assert "runs: 1 stored, 1 to train" in capsys.readouterr().out
    assert not np.allclose(*scores)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"function": "mine:train"}, "expected methods.MODULE:FUNCTION"),
        ({"function": "methods.absent:train"}, "cannot import methods.absent"),
        ({"function": "methods.logit_adjustment:trian"}, "did you mean 'train'"),
        ({"function": EXAMPLE, "options": {"strenght": 1}}, "unexpected keyword argument 'strenght'"),
    ],
)
def test_a_mistake_is_named(trial, own, message):
    with pytest.raises(UserError, match=message):
        trial("fedmme", mine=own)


def test_the_example_is_short():
    assert len((ROOT / "methods/logit_adjustment.py").read_text().splitlines()) < 50


@pytest.mark.parametrize(
    "body",
    [
        "task.model = nn.Linear(1, 1)",
        "task.model = nn.Sequential(task.model, nn.Linear(2, 2)); fit(task)",
        "new = nn.Linear(1, 2)\n    "
        "fit(replace(task, model=new, losses=None, forward=lambda rows, _: new.bias.expand(len(rows), 2)))",
    ],
)
@pytest.mark.parametrize("name", ARMS)
def test_a_replaced_model_is_refused_and_not_ignored(trial, name, body):
    header = "from dataclasses import replace\nfrom torch import nn\n"
    Path("methods/mine.py").write_text(f"{header}def train(task, fit):\n    {body}\n")
    with pytest.raises(UserError, match=r"replaced `task\.model`"):
        trial(name, mine={"function": "methods.mine:train"})


def test_an_own_method_may_show_the_network_larger_images(trial):
    """The study trims the kernel taps that meet no pixel of its own small images, but not under a changed task."""
    Path("methods/mine.py").write_text(
        "import dataclasses, torch\n"
        "def train(task, fit):\n"
        "    terms = task.terms\n"
        "    def losses(rows, rng):\n"
        "        return terms(rows, rng) | {'large': task.model.vision(torch.ones(2, 3, 64, 64)).mean()}\n"
        "    fit(dataclasses.replace(task, losses=losses))\n"
    )
    scores = trial("fedmme", control=None, mine={"function": "methods.mine:train"})
    assert not np.allclose(scores["mine"], scores["control"])
