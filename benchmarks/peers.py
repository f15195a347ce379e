"""`audit` beside fairmedfm and stambo on one table: their values, and their times as ratios. Install both first.

python benchmarks/peers.py TABLE, with the columns label, new and old (two models' scores), subject and group.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import fairmedfm
import pandas as pd
import stambo

from fairtrial.evaluation.audit import audit

RESAMPLES = 2000


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def main(path: str) -> None:
    table = pd.read_csv(path)
    label, new, old, subject = (table[name].to_numpy() for name in ("label", "new", "old", "subject"))
    options = {"scores": ["new", "old"], "groups": ["group"], "compare": ["new:old"], "resamples": RESAMPLES}
    ours, seconds = timed(lambda: audit(table, **options))
    rows = ours.estimates.query("arm == 'new'").set_index(["metric", "group"])
    claimed = ours.comparisons.query("claim != ''").iloc[0]
    print(f"audit: {seconds:.2f} s for {len(ours.estimates)} estimates with intervals")
    print(f"  AUC by group: {rows.loc['auc', 'value'].to_dict()}")
    print(f"  difference: {claimed.difference} ({claimed.low:.4f} to {claimed.high:.4f})")

    theirs, own = timed(lambda: [fairmedfm.evaluate(label, score, table["group"]) for score in (new, old)])
    print(f"fairmedfm: {own:.2f} s, or {own / seconds:.3f} of our time\n{theirs[0].by_group.to_string()}")

    settings = {"groups": subject, "n_bootstrap": RESAMPLES, "seed": 0, "silent": True}
    theirs, own = timed(lambda: stambo.compare_models(label, old, new, ("ROCAUC",), **settings))
    print(f"stambo: {own:.2f} s, or {own / seconds:.1f} times our time\n  {theirs['ROCAUC']}")


if __name__ == "__main__":
    main(sys.argv[1])
