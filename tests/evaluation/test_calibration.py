"""A short seeded run of benchmarks/calibration.py. Its bounds allow for the error of so few studies."""

import runpy

import pandas as pd
import pytest
from helpers import ROOT

SETTINGS = [
    *("equal arms, heavy run noise", "equal arms, heavy case noise", "gain", "two large groups, gap halved"),
    *("few positives, one arm blind to 1 in 12", "one patient with half the images", "folds, more features"),
]


@pytest.fixture(scope="module")
def results():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        study = runpy.run_path(str(ROOT / "benchmarks/calibration.py"))["study"]
    return pd.concat({name: study(name, studies=40, resamples=128) for name in SETTINGS})


def test_wrong_outcomes_are_rare(results):
    rates = results.filter(like="wrong:").stack()
    assert 1 < rates.mean() <= 5 and rates.max() <= 17.5


def test_intervals_hold_the_truth(results):
    assert results.filter(like="covered:").stack().mean() >= 94 and results.covered.min() >= 82.5


def test_real_effects_are_found_about_as_often_as_by_orh(results):
    gain = results.loc[("gain", "AUC")]
    assert gain.significant >= max(40, gain["significant by ORH"] - 5)
    assert results.loc[("folds, more features", "AUC"), "significant"] >= 70
