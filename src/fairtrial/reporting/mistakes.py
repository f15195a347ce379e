"""A page of each group's most confident errors. It holds patients' images, so no stage makes it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.reporting import logs
from fairtrial.reporting.html import Html, bullets, folded, grid, join, page, photograph, tag
from fairtrial.reporting.sheets import local_file
from fairtrial.storage.text_files import read_reports
from fairtrial.trials.scores import class_names, score_matrix

SIDE = 224  # at most
MOST_IMAGES = 2000
COMMONEST = 8  # reports of each reporter
PRIVATE = "This page holds patients' images, ids and reports. Keep it on this machine."
CHANGED = "the cohort has changed since this trial was trained: run `dvc repro` first"
MAPS = "The liveliest pruned and kept unit on one validation image, in the first and the last pruned layer."
READING = (
    "These are the test images that most seeds got wrong, with the least score for their label first. What they share "
    "may be a shortcut, such as a marker or a drain. An image that looks like its prediction may have a wrong label."
)


def chosen_rows(
    predictions: pd.DataFrame, arm: str | None, condition: str | None, finding: str | None = None
) -> pd.DataFrame:
    """The test rows of one arm and condition, by default the first; and of one finding or cut, by default all."""
    rows = predictions[predictions["split"] == "test"]
    for column, name in (("condition", condition), ("arm", arm)):
        known = rows[column].unique().tolist()
        if name is not None and name not in known:
            raise UserError(f"the trial has no {column} '{name}' ({suggest(name, filter(None, known))})")
        rows = rows[rows[column] == (known[0] if name is None else name)]
    if finding is None:
        return rows
    if finding not in (known := [name for name in dict.fromkeys(rows.get("finding", ())) if name]):
        hint = suggest(finding, known) if known else "it has only classes"
        raise UserError(f"the trial has no finding or cut '{finding}' ({hint})")
    return rows[rows["finding"] == finding]


def confident_errors(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """By case: its label, its commonest wrong prediction, and its label's mean score, from the lowest up."""
    scores, names = score_matrix(rows, classes), pd.Index(class_names(classes))
    labels, predicted = (names.get_indexer(rows[column]) for column in ("label", "prediction"))
    table = pd.DataFrame({"case": rows["case"].to_numpy(), "label": labels, "predicted": predicted})
    table = table.assign(score=scores[np.arange(len(table)), labels], wrong=labels != predicted)
    cases = table.groupby("case").agg(label=("label", "first"), score=("score", "mean"), wrong=("wrong", "mean"))
    commonest = table[table["wrong"]].value_counts(["case", "predicted"]).reset_index().drop_duplicates("case")
    return (
        cases[cases["wrong"] > 0.5].join(commonest.set_index("case")["predicted"]).sort_values("score", kind="stable")
    )


def commonest_reports(folder: Path) -> Iterator[Html]:
    """A section for each reporter of a cohort."""
    for path in sorted(folder.glob("[!.]*.parquet")):
        counts = read_reports(path)["text"].value_counts().head(COMMONEST)
        yield folded(f"The commonest reports of {path.stem}", grid(["report", "cases"], counts.items(), [1]))


def unit_maps(mechanism: pd.DataFrame, run: pd.Series) -> Iterator[Html]:
    """A section, if this run has logged maps of one image. `run` is one of its predictions."""
    ids = [name for name in ("condition", "arm", "seed", "fold") if name in mechanism]
    own = mechanism[(mechanism[ids] == run[ids]).all(axis=1) & (mechanism["name"] == "unit_map")]
    if len(own := logs.large_maps(own)):
        yield folded("Maps of units", tag("p", MAPS), logs.maps(own))


def write_errors(
    cohort: Cohort,
    binaries: Mapping[str, np.ndarray],
    rows: pd.DataFrame,
    count: int,
    title: str,
    path: Path,
    further: Sequence[Html] = (),
) -> None:
    """`count` images for each class of each group, and then the `further` sections.

    `binaries` has the cohort's labels for each finding or cut, which has two classes.
    """
    by_finding = rows.groupby(rows.get("finding", pd.Series("", rows.index)), sort=False)
    cells = [cell for finding, own in by_finding for cell in _cells(cohort, binaries, str(finding), own)]
    if (images := sum(min(count, len(cell.errors)) for cell in cells)) > MOST_IMAGES:
        remedy = "lower --count" + (", or name one --finding" if len(by_finding) > 1 else "")
        raise UserError(f"the page would hold {images:,} images, and the limit is {MOST_IMAGES:,}: {remedy}")
    blocks: dict[str, list[Html]] = {}
    for section, heading, errors in cells:
        pictures = [_picture(cohort, error) for error in errors.head(count).itertuples()]
        blocks.setdefault(section, []).extend([tag("h3", heading), tag("div", *pictures, css="errors")])
    sections = [folded(name, *parts, shown=place == 0) for place, (name, parts) in enumerate(blocks.items())]
    reading = tag("p", READING if sections else "There is no such error.")
    body = join([bullets([PRIVATE], "warnings"), reading, *sections, *further])
    with local_file(path) as draft:
        draft.write_text(page(f"Most confident errors: {title}", body), encoding="utf-8")


class Cell(NamedTuple):
    section: str
    heading: str
    errors: pd.DataFrame


def _cells(cohort: Cohort, binaries: Mapping[str, np.ndarray], finding: str, rows: pd.DataFrame) -> Iterator[Cell]:
    classes = [f"not {finding}", finding] if finding else cohort.classes
    labels = binaries.get(finding) if finding else cohort.labels
    if labels is None or labels.ndim > 1:
        raise UserError(CHANGED)
    cases = cohort.cases.assign(row=np.arange(len(cohort.cases)), label=labels).set_index("case")
    errors = confident_errors(rows, classes)
    if not rows["case"].isin(cases.index).all() or (cases["label"].loc[errors.index] != errors["label"]).any():
        raise UserError(CHANGED)
    errors = errors.join(cases["row"]).assign(called=[classes[index] for index in errors["predicted"]])
    tested = cases.loc[rows["case"].unique()]
    grouped = [name for name in cohort.attributes if not pd.api.types.is_numeric_dtype(tested[name])]
    columns = {f"By {name}": tested[name].replace("", UNKNOWN) for name in grouped}
    for section, groups in (columns or {"All cases": pd.Series("All", tested.index)}).items():
        for (group, label), members in tested.groupby([groups, "label"]):
            if len(own := errors[errors.index.isin(members.index)]):
                heading = f"{group}, labelled {classes[label]}: {len(own):,} of {len(members):,} wrong"
                yield Cell(f"{finding}: {section.lower()}" if finding else section, heading, own)


def _picture(cohort: Cohort, error: Any) -> Html:
    image = Image.fromarray(np.array(cohort.images[error.row]))
    image.thumbnail((SIDE, SIDE))
    return photograph(image, error.Index, f"{error.Index}: called {error.called}; its label scored {error.score:.2f}")
