"""A short seeded run of benchmarks/calibration.py. Its bounds allow for the error of so few studies."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))
NULLS = ["seed noise", "case noise", "mixed", "threshold shift", "multi-class"]


@pytest.fixture(scope="module")
def results() -> pd.DataFrame:
    return pd.concat({name: BENCHMARK["study"](name, studies=30, resamples=128) for name in [*NULLS, "effect"]})


def test_false_verdicts_are_rare(results):
    rates = results[results.null].significant
    assert rates.mean() <= 7
    assert rates.max() <= 20


def test_intervals_hold_the_truth(results):
    assert results.covered.mean() >= 93
    assert results["estimate covered"].mean() >= 93


def test_the_simulation_defeats_either_source_of_noise_alone(results):
    assert results.loc[("case noise", "AUC"), "significant, seeds only"] >= 30
    assert results.loc[("seed noise", "AUC"), "significant, patients only"] >= 30


def test_a_real_effect_is_found(results):
    assert results.loc[("effect", "AUC"), "better"] >= 35
