"""A short seeded run of benchmarks/calibration.py. Its bounds allow for the error of so few studies."""

import json
import runpy
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import ROOT

SETTINGS = [
    *("equal arms, heavy run noise", "equal arms, heavy case noise", "gain", "two large groups, gap halved"),
    *("few positives, one arm blind to 1 in 12", "one patient with half the images", "folds, more features"),
]


def benchmark(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return SimpleNamespace(**runpy.run_path(str(ROOT / f"benchmarks/{name}.py")))


@pytest.fixture(scope="module")
def calibration():
    return benchmark("calibration")


@pytest.fixture(scope="module")
def results(calibration):
    measures = calibration.OF_ANY_PATIENTS
    return pd.concat(
        {name: calibration.rates(calibration.study(name, 40, 128, measures, orh=True)) for name in SETTINGS}
    )


def test_wrong_outcomes_are_rare(results):
    rates = results.filter(like="wrong:").stack()
    assert 1 < rates.mean() <= 5 and rates.max() <= 17.5


def test_intervals_hold_the_truth(results):
    assert results.filter(like="covered:").stack().mean() >= 94 and results.covered.min() >= 82.5


def test_real_effects_are_found_about_as_often_as_by_orh(calibration, results):
    gain = calibration.rates(calibration.study("gain", 150, 128, ["AUC"], orh=True)).loc["AUC"]
    assert gain.significant >= max(40, gain["significant by ORH"] - 5)
    assert results.loc[("folds, more features", "AUC"), "significant"] >= 70


def test_every_other_design_and_task_is_judged_rightly(calibration):
    names = [name for name in calibration.SETTINGS if name not in calibration.OF_PATIENTS]
    found = pd.concat({name: calibration.rates(calibration.study(name, 8, 128)) for name in names})
    assert found.judged.min() > 50
    assert found.filter(like="wrong:").stack().mean() <= 5 and found.wrong.max() < 50
    assert found.filter(like="covered:").stack().mean() >= 93 and found.covered.min() > 50


def test_results_are_kept_and_only_a_new_seed_draws_them_again(calibration, tmp_path, monkeypatch, capsys):
    file = tmp_path / "results.jsonl"
    for seed in "001":
        options = ["--setting", "twins", "--studies", "2", "--seed", seed, "--out", str(file)]
        monkeypatch.setattr("sys.argv", ["calibration.py", *options])
        calibration.main()
    assert [json.loads(line)["seed"] for line in file.read_text().splitlines()] == [0, 1]
    capsys.readouterr()
    monkeypatch.setattr("sys.argv", ["calibration.py", "--show", str(file)])
    calibration.main()
    assert "| twins | eopp1 100.0 |" in capsys.readouterr().out  # they are always shown to be within 0.05


def test_a_trial_of_the_forecast_size_decides():
    counts = benchmark("forecasts").outcomes("no gain, one run", studies=20)
    assert counts["tried"] >= 5 and counts["decided"] >= 0.7 * counts["tried"]
