"""A card for each saved model: its data, its threshold, its results and its limits."""

from collections.abc import Iterator
from typing import Any

from fairtrial.config import layout
from fairtrial.config.errors import counted, joined
from fairtrial.reporting import claims, groups
from fairtrial.reporting.paper import tables
from fairtrial.reporting.paper.formats import Table, as_markdown, markdown_text
from fairtrial.reporting.repeats import warnings_once
from fairtrial.reporting.trial import FinishedTrial
from fairtrial.reporting.words import model
from fairtrial.training.settings import Train

USE = "It was made for research, and has not been tested in clinical use."


def model_cards(trial: FinishedTrial) -> dict[str, str]:
    """By the name of their file."""
    train, cards = Train.model_validate(trial.params["train"]), {}
    for run in trial.record["finals" if trial.folds else "runs"]:
        if train.saves(run["arm"], run["seed"]):
            stem = ".".join(filter(None, [run["condition"], run["arm"], f"seed{run['seed']}"]))
            cards[f"model-card-{stem}.md"] = "\n\n".join(_card(trial, trial.named_run(run), stem)) + "\n"
    return cards


def _card(trial: FinishedTrial, run: dict[str, Any], stem: str) -> Iterator[str]:
    arm, condition = run["arm"], run["condition"]
    file = (layout.MODELS / trial.study / trial.name / f"{stem}.safetensors").as_posix()
    yield f"# Model card: {markdown_text(model(arm, condition))}"
    yield f"This card describes `{file}`, which `fairtrial predict` applies to new cases."
    yield markdown_text(
        f"It is the model of seed {run['seed']} in the trial \u201c{trial.title}\u201d, where it was tested "
        f"{trial.view.activity}. {USE}"
    )
    yield "## Model"
    yield markdown_text(" ".join(trial.sentences_of(run)))
    yield "## Data"
    yield markdown_text(trial.method_sections["Data"])
    yield as_markdown(tables.cohort(trial)).strip()
    yield "## Threshold"
    values = [f"{value:.3g}" + (f" for {name}" if name else "") for name, value in trial.thresholds_of(run).items()]
    yield markdown_text(
        f"A case is called by {trial.operating_point(condition, arm)}."
        + (f" For this file that is {joined(values)}." if values else "")
    )
    yield "## Results by group"
    yield _whose_results(trial)
    yield as_markdown(_results(trial, arm, [condition])).strip()
    yield "## External results"
    external = [f"{condition} on {name}".strip() for name in trial.population.external]
    yield as_markdown(_results(trial, arm, external)).strip() if external else "It was tested on no external cohort."
    yield "## Limits"
    rows = [
        row
        for own in trial.by_finding.values()
        for row in own
        if row.arm == arm and row.condition in (condition, *external)
    ]
    cautions = [*trial.caveats, *trial.missed_targets([arm]), *warnings_once(rows)]
    limits = [f"{lead}: {details}" for lead, details in claims.limits([], cautions)]
    limits.append(
        "Cases unlike those above, such as those of other devices, sites or populations, may be scored worse."
    )
    yield "\n".join(f"- {markdown_text(text)}" for text in limits)


def _whose_results(trial: FinishedTrial) -> str:
    seeds = len(trial.params["train"]["seeds"])
    if trial.folds:
        return (
            "This file learnt from the whole cohort, so no case was left to test it. The figures are those of the "
            f"{seeds * trial.folds} models that were trained in the same way in the cross-validation."
        )
    if seeds > 1:
        return f"The figures are means over {counted(seeds, 'seed')} on the test set. This file is one seed's model."
    return "The figures are this file's own, on the test set."


def _results(trial: FinishedTrial, arm: str, conditions: list[str]) -> Table:
    findings = ["", *(trial.view.findings.names if trial.view.findings else ())]
    shown = [one for name in findings for one in groups.results(trial, [arm], name) if one.condition in conditions]
    return tables.by_group(trial, shown)
