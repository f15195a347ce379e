"""How fast is the resampling: against fairlearn's MetricFrame, and as the table grows?

Each measurement runs in a fresh process, so that its peak memory is its own.
"""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from timing import in_fresh_process

from fairtrial.evaluation.inputs.predictions import load
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.measures import measure
from fairtrial.evaluation.statistics.planning import plan
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.statistics.resampling import Resampler

SEEDS = 5


def predictions(rows: int, runs: int) -> pd.DataFrame:
    """Binary runs on `rows` cases, each its own subject, in three groups."""
    rng = np.random.default_rng(0)
    label, group = rng.random(rows) < 0.4, rng.choice(3, rows, p=[0.72, 0.2, 0.08])
    run = np.repeat(np.arange(runs, dtype=np.int16), rows)
    columns = {"arm": run // SEEDS, "seed": run % SEEDS, "case": np.tile(np.arange(rows), runs)}
    columns |= {"label": np.tile(label.astype(np.int8), runs), "group": np.tile(group.astype(np.int8), runs)}
    return pd.DataFrame(columns | {"score": ndtr(rng.normal(1.2 * columns["label"] - 0.6))})


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, CPU seconds and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    return work(), time.process_time() - cpu, time.perf_counter() - wall


def against_fairlearn(rows: int, resamples: int) -> str:
    from fairlearn import metrics
    from sklearn.metrics import roc_auc_score

    table = predictions(rows, 1)
    functions = {
        "auc": roc_auc_score,
        "positive_rate": lambda label, score: metrics.selection_rate(label, score >= 0.5),
        "tpr": lambda label, score: metrics.true_positive_rate(label, score >= 0.5),
        "fpr": lambda label, score: metrics.false_positive_rate(label, score >= 0.5),
    }

    def theirs() -> pd.DataFrame:
        options = {"n_boot": resamples, "ci_quantiles": [0.025, 0.975], "random_state": 0}
        data = {"y_true": table.label, "y_pred": table.score, "sensitive_features": table.group}
        return metrics.MetricFrame(metrics=functions, **data, **options).by_group

    def ours() -> dict[Key, Any]:
        """From the same table to the same quantiles, with the checks of the table and the drawing of resamples."""
        split = load(table, JudgeSettings()).conditions[0].test
        resampler = Resampler(split, resamples)
        wanted = plan(split, resampler, [], [METRICS[name] for name in functions]).values()
        found = measure(split.runs["0"].values(), resampler, wanted)
        return {key: (one.values.value, np.quantile(one.values.draws, [0.025, 0.975])) for key, one in found.items()}

    repeats = [timed(ours) for _ in range(5)]
    expected, their_cpu, their_wall = timed(theirs)
    for (group, metric), value in expected.stack().items():
        np.testing.assert_allclose(repeats[0][0][Key(metric, "group", str(group))][0], value, atol=1e-9)
    cpu, wall = (statistics.median(repeat[place] for repeat in repeats) for place in (1, 2))
    return (
        f"{rows:,} rows x {resamples} resamples: MetricFrame {their_cpu:.1f} CPU s ({their_wall:.1f} wall), "
        f"fairtrial {cpu:.3f} ({wall:.3f}), ratio {their_cpu / cpu:,.0f}x"
    )


def at_scale(rows: int, runs: int, resamples: int) -> tuple[float, float, float]:
    """CPU seconds and wall seconds of `judge` with every metric, and the process's peak GB."""
    table = predictions(rows, runs)
    _, cpu, wall = timed(lambda: judge(table, JudgeSettings(compare=("1:0",), resamples=resamples)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return cpu, wall, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["fairlearn", "scale"])
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_args()
    if options.only != "scale":
        print(in_fresh_process(against_fairlearn, options.rows, 200), flush=True)
    if options.only != "fairlearn":
        times = []
        for rows in (options.rows, 10 * options.rows):
            cpu, wall, peak = in_fresh_process(at_scale, rows, 50, 2000)
            print(
                f"50 runs x {rows:,} rows x 2,000 resamples: {cpu:.1f} CPU s ({wall:.1f} wall), {peak:.2f} GB",
                flush=True,
            )
            times.append(cpu)
        print(f"Ten times the rows take {times[1] / times[0]:.1f} times the CPU time")


if __name__ == "__main__":
    main()
