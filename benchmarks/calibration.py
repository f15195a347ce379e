"""How often is an outcome wrong, and how often does an interval hold the truth?

Each claim is made at its boundary: its margin or target is the true value, so every decision is a wrong one. The truth
is that of which the page speaks: the fitted models or the method, at these sites or at new ones.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from simulated_studies.claims import Event, Judging
from simulated_studies.common import ARMS, Study, Truth
from simulated_studies.orh import orh_p
from simulated_studies.settings import CONFIRMING_SEED, MEASURES, OF_ANY_PATIENTS, OF_PATIENTS, SETTINGS

MOST_WRONG, LEAST_COVERED = 6.5, 93  # in %; a figure beyond these is marked
Counts = dict[str, dict[str, list[int]]]  # by measure and event: how often it happened, and how often it could have


def study(
    name: str, studies: int, resamples: int, measures: Sequence[str] = (), *, seed: int = 0, orh: bool = False
) -> Counts:
    """Of one setting, by default on its own measures."""
    setting, counts, judging = SETTINGS[name], defaultdict(lambda: defaultdict(lambda: [0, 0])), None
    measures, common = measures or setting.measures, setting.generator.truth(min(max(studies, 300), 1000))
    for number in range(studies):
        drawn = setting.generator.study(np.random.default_rng([seed, *name.encode(), number]))
        if drawn.truth or judging is None:
            judging = Judging(setting, measures, drawn.truth or common, drawn, resamples)
        beside = _by_orh(drawn, measures, common) if orh and name in OF_PATIENTS else ()
        for measure, event, happened in (*judging.events(drawn), *beside):
            counts[measure][event][0] += int(happened)
            counts[measure][event][1] += 1
    return counts


def _by_orh(drawn: Study, measures: Sequence[str], truth: Truth) -> Iterator[Event]:
    split = drawn.conditions[0].test
    for measure in ("AUC", "sensitivity"):
        if measure in measures and split.folds == 1 and len(split.classes) == 2:
            p, (ours, theirs) = orh_p(split, measure), (truth[arm][measure] for arm in ARMS)
            yield measure, "significant by ORH", p(0) < 0.05
            yield measure, "missed by ORH", p(ours - theirs) < 0.05


def rates(counts: Counts) -> pd.DataFrame:
    """By measure, the percentage of studies with each event, and the worst of those `wrong` and `covered`."""
    shares = {measure: {event: 100 * k / n for event, (k, n) in own.items()} for measure, own in counts.items()}
    table = pd.DataFrame(shares).T
    return table.assign(
        wrong=table.filter(like="wrong:").max(axis=1), covered=table.filter(like="covered:").min(axis=1)
    )


def _read(files: Sequence[Path]) -> list[dict]:
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def _print(records: Sequence[dict], *, every_event: bool) -> None:
    """The last record of each setting."""
    latest = {record["setting"]: record for record in records}
    tables = {name: rates(latest[name]["counts"]) for name in SETTINGS if name in latest}
    print("\n| Setting | Studies | About | Wrong / covered, % |\n|---|---|---|---|")
    for name, table in tables.items():
        about = "; ".join(event.removeprefix("about: ") for event in table.filter(like="about:"))
        cells = ", ".join(_cell(measure, row) for measure, row in table.iterrows())
        print(f"| {name} | {latest[name]['studies']:,} | {about} | {cells} |")
    titles = {
        "A margin above the true gain is ruled out": ["power"],
        "A significant difference: fairtrial / ORH": ["significant", "significant by ORH"],
        "ORH's interval misses the true difference": ["missed by ORH"],
    }
    for title, columns in titles.items():
        own = {name: table[columns].dropna() for name, table in tables.items() if set(columns) <= set(table)}
        if own:
            print(f"\n| Setting | {title}, % |\n|---|---|")
        for name, table in own.items():
            cells = (f"{measure} {' / '.join(map('{:.1f}'.format, row))}" for measure, row in table.iterrows())
            print(f"| {name} | {', '.join(cells)} |")
    for name, table in tables.items() if every_event else ():
        print(f"\n{name}, {latest[name]['seconds']:.0f} s\n{table.T.round(1).to_string(na_rep='')}")
    print(f"\nThese took {sum(record['seconds'] for record in latest.values()) / 60:.1f} CPU minutes.")


def _cell(measure: str, row: pd.Series) -> str:
    figures = " / ".join(f"{value:.1f}" for value in (row.wrong, row.covered) if pd.notna(value))
    if row.wrong > MOST_WRONG or row.covered < LEAST_COVERED:
        figures = f"**{figures}**"
    # A claim that stays open is never wrong, so these say how much was put to the test.
    notes = [f"{row.judged:.0f}% judged"] if row.judged < 95 else []
    notes += [f"{row.void:.0f}% void"] if row.void > 5 else []
    return f"{measure} {figures}" + (f" ({', '.join(notes)})" if notes else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=3000)
    parser.add_argument("--resamples", type=int, default=512)
    parser.add_argument("--seed", type=int, default=CONFIRMING_SEED, help="Use another while you tune.")
    parser.add_argument("--setting", action="append", choices=SETTINGS, metavar="NAME")
    parser.add_argument("--share", default="1/1", help="Such as 2/3: the second of three processes' share of settings.")
    parser.add_argument("--measure", action="append", choices=MEASURES, metavar="NAME")
    parser.add_argument("--every-measure", action="store_true", help="Also those that a setting knows but leaves out.")
    parser.add_argument("--orh", action="store_true", help="Also apply the Obuchowski-Rockette-Hillis test.")
    parser.add_argument("--every-event", action="store_true", help="Print each kind of error apart.")
    parser.add_argument("--out", type=Path, help="Add a line of JSON for each setting, and skip those that it has.")
    parser.add_argument("--show", type=Path, nargs="+", help="Only print the tables of such files.")
    options = parser.parse_args()
    names, (first, step) = options.setting or list(SETTINGS), map(int, options.share.split("/"))
    if options.show:
        return _print([one for one in _read(options.show) if one["setting"] in names], every_event=options.every_event)
    earlier, records = _read([options.out]) if options.out and options.out.exists() else [], []
    for name in names[first - 1 :: step]:
        widened = name in OF_PATIENTS and (options.every_measure or options.measure)
        known = OF_ANY_PATIENTS if widened else SETTINGS[name].measures
        if not (measures := [one for one in known if one in (options.measure or known)]):
            continue
        asked = {"studies": options.studies, "resamples": options.resamples, "measures": measures}
        asked |= {"seed": options.seed, "orh": options.orh}
        if done := [one for one in earlier if one["setting"] == name and asked.items() <= one.items()]:
            records.append(done[-1])
            continue
        start, counts = time.process_time(), study(name, **asked)
        records.append({"setting": name, **asked, "seconds": time.process_time() - start, "counts": counts})
        if options.out:
            with options.out.open("ab", buffering=0) as file:  # one write, so that processes may share the file
                file.write(json.dumps(records[-1]).encode() + b"\n")
    return _print(records, every_event=options.every_event)


if __name__ == "__main__":
    main()
