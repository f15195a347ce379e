"""`fairtrial power`, and what `check` says of a classifier trial."""

import re
from pathlib import Path

import numpy as np
import pytest
from evaluation.samples import claim, judged, trial
from helpers import fairtrial

from fairtrial.config.errors import UserError

PARAMS = """
phantoms:
  spots: {{subjects: {subjects}, cases_per_subject: 1, image_size: 16}}
classifier:
  main:
    cohort: spots
    train:
      seeds: [0, 1]
      folds: {folds}
      stratify: [tone, sex]
      settings: {{backbone: {{model: test_resnet, pretrained: false}}}}
      arms: {{new: {{}}, old: {{method: balance_classes}}}}
    judge:
      claims:
        alike:
          statement: Alike
          comparisons:
            - {{arm: new, metric: sensitivity, attribute: sex, group: female - male, expect: equivalent, margin: 0.1}}
        gain: {{statement: Gain, comparisons: [{{arm: new, control: old, metric: auc, margin: 0.05}}]}}
"""


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said(command, *options, subjects=600, folds=5):
    Path("params.yaml").write_text(PARAMS.format(subjects=subjects, folds=folds))
    return fairtrial(command, *options)


def half_widths(text):
    return np.array(re.findall(r"half-width ([\d.]+)", text), float)


def test_the_width_follows_the_counts_and_the_needed_subjects_are_enough():
    text = said("power")
    # Two groups of 150 positives, at a sensitivity of 0.72. The seeds share about 0.7 of that variance, which the
    # folds' shared training multiplies by 1.7, and their mean halves the rest.
    variance = 2 * 0.72 * 0.28 / 150 * (0.7 * 1.7 + 0.3 / 2)
    assert half_widths(text)[0] == pytest.approx(1.96 * variance**0.5, rel=0.1)
    assert half_widths(said("power", folds="null"))[0] > 1.3 * half_widths(text)[0]
    needed = int(re.search(r"needs about ([\d,]+) test phantoms", text)[1].replace(",", ""))
    assert float(re.search(r"detectable ([\d.]+)", said("power", subjects=needed))[1]) == pytest.approx(0.1, rel=0.15)


def test_a_finished_trials_variances_are_scaled_to_the_plan():
    found = judged(trial({"new": 1.7, "old": 1.5}, run_noise=0.01), {"claims": {"c": claim({"metric": "auc"})}})
    found.write("results/classifier/main")
    before, text = found.comparisons.iloc[0], said("power", subjects=300)
    # A quarter of the subjects, and folds.
    assert half_widths(text)[1] == pytest.approx((before.high - before.low) * 1.5**0.5, rel=0.1)
    assert re.findall(r"\(from (\w+)\)", text) == ["counts", "results"]
    assert "from results" not in said("power", "--counts")


def test_check_warns_only_of_claims_that_cannot_be_decided():
    assert "'alike' cannot be decided: too small to judge" in said("check", subjects=30)
    assert "'alike' cannot be decided unless the difference is large" in said("check", subjects=150)
    assert "cannot be decided" not in said("check", subjects=1500)


def test_check_takes_a_step_of_a_method_and_cites_its_line():
    Path("methods").mkdir()
    Path("methods/mine.py").write_text(
        "from fairtrial.training.method import Method\n"
        "class Mine(Method):\n"
        "    def losses(self, batch):\n"
        "        return {'loss': self(batch.images)[:, 7]}\n"
    )
    text = PARAMS.format(subjects=100, folds=2).replace("balance_classes", "'methods.mine:Mine'")
    Path("params.yaml").write_text(text)
    with pytest.raises(UserError, match=r"arm old.*methods/mine.py, line 4: IndexError"):
        fairtrial("check")


def test_check_prints_the_revision_of_a_model_that_has_none():
    text = PARAMS.format(subjects=100, folds=2).replace("test_resnet, pretrained: false", "resnet18.a1_in1k")
    Path("params.yaml").write_text(text)
    [revision] = re.findall(r"Add `(revision: [0-9a-f]{40})`", fairtrial("check"))
    Path("params.yaml").write_text(text.replace("a1_in1k", f"a1_in1k, {revision}"))
    assert "revision" not in fairtrial("check")


def test_a_margin_in_per_cent_is_not_taken_from_made_up_scores():
    Path("params.yaml").write_text(
        PARAMS.format(subjects=600, folds=5).replace("auc, margin: 0.05", "tpr_gap, attribute: sex, margin: 25%")
    )
    text = fairtrial("power").partition("gain:")[2]
    detectable, gap = (float(re.search(rf"{words} ([\d.]+\d)", text)[1]) for words in ("detectable", "gap is"))
    assert gap == pytest.approx(4 * detectable, abs=0.003) and "'gain'" not in fairtrial("check")
