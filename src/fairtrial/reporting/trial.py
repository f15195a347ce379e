"""A finished trial, as its notebook sees it, and the sections that every study's notebook has."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from fairtrial.cohorts.cohort import DOUBTFUL, LEAKAGE, LEAKY_RECIPE, SUBSET, Cohort
from fairtrial.cohorts.findings import LEFT_OUT
from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.config import layout, params
from fairtrial.config.errors import counted, joined
from fairtrial.config.remarks import Remark, as_pairs
from fairtrial.evaluation.inputs.predictions import load
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.protocol import TrialStanding
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.rows import grouped
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.variances import ENOUGH_RUNS
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting import data_card, methods_text, population, protocol, units, words
from fairtrial.reporting.caveats import ENLARGED, EXTERNAL_IDS, MIXED_RUNS, STAND_IN, SYNTHETIC, caveat
from fairtrial.reporting.frames import table, without_blank_columns
from fairtrial.reporting.html import Html, by_condition, folded, fragment, nothing, tag
from fairtrial.reporting.judged import AT_HALF, THRESHOLD_RANGES, Judged
from fairtrial.reporting.names import Names
from fairtrial.reporting.population import Population
from fairtrial.storage.digests import digest
from fairtrial.storage.run_records import read_record
from fairtrial.tables.labels import telling_names
from fairtrial.training.description import Description, Reference

LOGS = ("history", "cost", "mechanism")  # the tables that pages show, and so with display names


class FinishedTrial(Judged):
    def __init__(self, study: str, name: str) -> None:
        self.study, self.name = study, name
        self.folder = layout.RUNS / study / name
        self.record = read_record(self.folder)
        settings = params.load(params.resolved_file(f"report_{study}", name))
        self.title = settings["title"]
        self.params: dict[str, Any] = settings["trial"]
        self.cohort = Cohort.read(layout.COHORTS / self.params["cohort"])
        self.text: dict[str, Any] = settings["text"]  # the cohort's reporters and encoder, if the study reads any
        self.standing = TrialStanding.model_validate(settings.get("standing", {}))
        self.folds: int | None = self.params["train"].get("folds")
        self._tables: dict[str, pd.DataFrame] = {}
        judge = JudgeSettings.model_validate(self.params.get("judge", {}))
        predictions = load(self.table("predictions"), judge.on_cohort(None), ordered=self.cohort.task == "grades")
        self.own_unit = data_card.unit_on_pages(self.cohort)
        self.item = self.cohort.item
        self.unit = self.own_unit if set(self.external_units.values()) <= {self.own_unit} else "subject"
        names = Names.model_validate(settings.get("names", {}))
        super().__init__(Evaluation.read(layout.RESULTS / study / name), predictions, judge, names)
        if len(self.classes) == 2:  # the predictions call them 0 and 1. More go by the names in the results
            self.classes = self.class_names
        self.runs = list(map(self.named_run, self.record["runs"]))
        self.arms = list(dict.fromkeys(run["arm"] for run in self.runs))

    @property
    def class_names(self) -> list[str]:
        """Of the cohort's classes, grades or findings."""
        column = self.cohort.card["settings"].get("columns", {}).get("label")
        named = list(map(self.names.finding, self.cohort.classes))
        return telling_names(named, column and self.names.column(column)) if len(named) == 2 else named

    def named_run(self, run: dict[str, Any]) -> dict[str, Any]:
        """An entry of the record of runs, with display names."""
        return run | {"condition": self.names.condition(run["condition"]), "arm": self.names.arm(run["arm"])}

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The cohort's cases, each in the split that the runs were given."""
        return self.cohort.cases.assign(split=self.table("splits")["split"])

    @cached_property
    def cohort_as_split(self) -> Cohort:
        """With those cases, and without what its card says of a split that folds have replaced."""
        remarks = [one for one in self.cohort.remarks if not (self.folds and one.kind == LEAKAGE)]
        return replace(self.cohort, cases=self.cases, card=self.cohort.card | {"typed_remarks": as_pairs(remarks)})

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            rows = self._tables[name] = pd.read_parquet(self.folder / f"{name}.parquet")
            if name in LOGS:
                rows["condition"], rows["arm"] = (
                    rows["condition"].map(self.names.condition),
                    rows["arm"].map(self.names.arm),
                )
            if name == "mechanism" and "part" in rows:  # which is an attribute where a probe reads one
                rows["part"] = rows["part"].replace({key: self.names.column(key) for key in self.cohort.attributes})
        return self._tables[name]

    def description(self, run: dict[str, Any]) -> Description:
        """Of an entry of `runs`."""
        return Description(**run["description"])

    @cached_property
    def caveats(self) -> list[Remark]:
        """Synthetic data, subsets, leaks and stand-in models."""
        found = []
        if self.cohort.card["synthetic"]:
            found.append(caveat(SYNTHETIC, "these are generated phantoms, and say nothing about patients"))
        found += units.recurrence(self.own_unit)
        for name in (name for name, unit in self.external_units.items() if unit in units.MAY_RECUR):
            text = f"{self.names.cohort(name)} has no patient ids, so patients may recur among its {self.item}s"
            found.append(caveat(EXTERNAL_IDS, text))
        cohort = self.cohort_as_split
        found += [one for one in cohort.remarks if one.kind in (SUBSET, DOUBTFUL, LEAKY_RECIPE, LEAKAGE, LEFT_OUT)]
        found += map(Remark.note, self.predictions.scope)
        judged = grouped((row for own in self.by_finding.values() for row in own), lambda row: row.condition)
        for title, rows in judged.items():  # an external cohort may have too few cases of a finding
            absent = {one.finding for one in self.predictions.conditions} - {row.finding for row in rows}
            if absent and title not in {one.name for one in self.predictions.conditions}:
                text = f"Too rare to judge {words.under(title)}, and left out: {', '.join(sorted(absent))}."
                found.append(Remark.note(text))
        if parted := data_card.parted_copies(cohort, bool(self.folds)):
            where = "that folds may part" if self.folds else "in more than one split"
            found.append(caveat(LEAKAGE, f"{parted:,} {self.item}s have copies {where}"))
        headline = [self.description(run) for run in self.runs if run["arm"] in self.headline_arms]
        found += dict.fromkeys(caveat(STAND_IN, text) for one in headline for text in one.stand_ins)
        found += self._enlarged()
        seeds = len(self.params["train"]["seeds"])
        seeds_matter = seeds == 1 or any(int(row.seeds) > 1 for row in self.estimates)
        if seeds_matter and (runs := seeds * (self.folds or 1)) < ENOUGH_RUNS:
            text = f"{counted(runs, 'run' if self.folds else 'seed')}, where {ENOUGH_RUNS} are advised"
            found.append(caveat(Caution.PROVISIONAL, text))
        stamps = pd.DataFrame([run["made_with"] for run in self.runs])
        if mixed := [name for name in stamps if stamps[name].nunique() > 1]:
            found.append(caveat(MIXED_RUNS, f"they differ in {', '.join(mixed)}; see the provenance"))
        return found

    def _enlarged(self) -> Iterator[Remark]:
        stored = self.cohort.images.shape[1]
        arms: dict[int, dict[str, None]] = {}
        for run in (run for run in self.runs if self._side(run) > stored):
            arms.setdefault(self._side(run), {})[run["arm"]] = None
        for side, names in arms.items():
            text = f"for {joined(list(names))}, the cohort's {stored} px were enlarged to {side} px"
            yield caveat(ENLARGED, f"{text}, which adds no detail")

    def _side(self, run: dict[str, Any]) -> int:
        """Of the images that a run read. It is 0 with given features."""
        return run["about"]["settings"]["image_size"] or self.cohort.images.shape[1]

    def _runs_of(self, condition: str, arm: str) -> list[dict[str, Any]]:
        """An external cohort's condition begins with that of its runs."""
        own = max((run["condition"] for run in self.runs if condition.startswith(run["condition"])), key=len)
        return [run for run in self.runs if (run["condition"], run["arm"]) == (own, arm)]

    def operating_point(self, condition: str, arm: str, finding: str = "") -> str:
        point = self.description(self._runs_of(condition, arm)[0]).operating_point
        return AT_HALF if not self.view.classes and point == Description.operating_point else point

    def targets(self, condition: str, arm: str) -> dict[str, float]:
        if arm in self.baselines:
            return super().targets(condition, arm)
        rule = self._runs_of(condition, arm)[0]["about"]["settings"].get("threshold")
        return rule if isinstance(rule, dict) else {}

    @property
    def thresholds_shown(self) -> str:
        return super().thresholds_shown if self.judge.per_subject else THRESHOLD_RANGES

    def own_thresholds(self, condition: str, arm: str, finding: str) -> list[float]:
        if self.judge.per_subject:  # the runs recorded those of images
            return super().own_thresholds(condition, arm, finding)
        recorded = map(self.thresholds_of, self._runs_of(condition, arm))
        return [own[finding] for own in recorded if finding in own]

    def thresholds_of(self, run: dict[str, Any]) -> dict[str, float]:
        """By finding or cut. That of two classes has no name."""
        recorded = run["about"].get("threshold")
        if isinstance(recorded, dict):
            return {self.names.finding(name): value for name, value in recorded.items()}
        return {} if recorded is None else {"": recorded}

    @cached_property
    def population(self) -> Population:
        counts = population.of_cohort(self.cohort_as_split, self.class_names, self.names, self.own_unit)
        external = {
            self.names.cohort(name): population.of_external(
                one, self.cohort.classes, self.class_names, self.external_units[name]
            )
            for name, one in self.external_cohorts.items()
        }
        notes = []
        if self.folds:
            seeds = counted(len(self.params["train"]["seeds"]), "seed")
            notes.append(f"{self.folds}-fold cross-validation with {seeds}: each seed tests every {self.item} once.")
        if any(run["about"]["settings"].get("shortcut") for run in self.runs):
            notes.append("To plant a shortcut, further training and validation cases were left out. No test case was.")
        left_out = [(count, why) for count, why in self.cohort.card.get("left_out", [])]
        return Population(len(self.cases) + sum(count for count, _ in left_out), left_out, counts, external, notes)

    @property
    def references(self) -> list[Reference]:
        return list(dict.fromkeys(Reference(*work) for run in self.runs for work in self.description(run).references))

    def sentences_of(self, run: dict[str, Any]) -> list[str]:
        """What a run did."""
        told = [self.names.text(units.worded(text, self.own_unit)) for text in self.description(run).methods]
        # A script's own sentences say what it was handed.
        has_size = self._side(run) and not run["about"]["settings"].get("script")
        return [f"It read images of {self._side(run)} px.", *told] if has_size else told

    @cached_property
    def method_sections(self) -> dict[str, str]:
        seeds = len(self.params["train"]["seeds"])
        runs = grouped(self.runs, lambda run: (run["condition"], run["arm"]))
        sections = {
            "Data": [
                *methods_text.data(self.cohort, self.population, self.own_unit),
                *methods_text.split(self.cases, self.folds, seeds, self.own_unit, self.item),
                *methods_text.external(self.population, self.item),
            ],
            "Models": methods_text.arms({key: list(map(self.sentences_of, own)) for key, own in runs.items()}),
            "Evaluation": methods_text.evaluation(self),
            "Sites": methods_text.sites(self),
            "Statistical analysis": methods_text.statistics(self),
            "Protocol": protocol.methods_sentences(self.standing, [claim.row.claim for claim in self.claims]),
            "Software": methods_text.software([run["made_with"] for run in self.runs]),
        }
        return {heading: text for heading, own in sections.items() if (text := " ".join(own))}

    def setups(self) -> Html:
        """Each arm's model and budget."""
        runs = {(run["condition"], run["arm"]): self.description(run) for run in self.runs}
        shown = pd.DataFrame(
            [{"condition": condition, "arm": arm, **one.setup} for (condition, arm), one in runs.items()]
        )
        return table(without_blank_columns(shown))

    @cached_property
    def external_cohorts(self) -> dict[str, Any]:
        path = self.folder / "external.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    @cached_property
    def external_units(self) -> dict[str, str]:
        """The runs of earlier releases do not record them."""
        recorded = {
            name: "phantom" if cohort.get("synthetic") else cohort.get("unit", "subject")
            for name, cohort in self.external_cohorts.items()
        }
        return {name: self.item if unit == "image" else unit for name, unit in recorded.items()}

    def published(self) -> Html:
        """The paper's figures beside ours. A profile lists them only where the data set is the same."""
        ours = {(row.condition, row.arm, row.metric, row.attribute): row for row in self.estimates if not row.group}
        blocks = {}
        for condition, arms in self.params.get("published", {}).items():
            rows = []
            for arm, figures in arms.items():
                for name, value in figures.items():
                    metric, _, attribute = name.partition(" ")
                    key = self.names.condition(condition), self.names.arm(arm), metric, self.names.column(attribute)
                    own = [getattr(ours.get(key), column, float("nan")) for column in ("value", "low", "high")]
                    rows.append([key[1], " by ".join(filter(None, [METRICS[key[2]].name, key[3]])), value, *own])
            blocks[self.names.condition(condition)] = table(
                pd.DataFrame(rows, columns=["arm", "metric", "published", "ours", "low", "high"])
            )
        return fragment(by_condition(blocks)) if blocks else nothing("The params list no published figure.")

    def provenance(self) -> Html:
        text, yaml = io.StringIO(), YAML(typ="safe")
        cohort = dict(self.cohort.card["settings"])
        if cohort.get("exclude"):  # a pattern may name a patient's file
            cohort["exclude"] = counted(len(cohort["exclude"]), "pattern")
        if self.cohort.features:  # a file's path may name a person, and these settings played no part
            cohort = {key: value for key, value in cohort.items() if key not in Preparation.model_fields}
            cohort["features"] = list(self.cohort.features)
        yaml.dump({"trial": self.params, "cohort": cohort, "text": self.text}, text)
        hashes = {"params": digest(self.params), "data": self.record["data"], "training code": self.record["code"]}
        stamps = pd.DataFrame([run["made_with"] for run in self.runs]).value_counts().rename("runs")
        return fragment(
            table(pd.DataFrame({"of": list(hashes), "hash": list(hashes.values())})),
            table(stamps.reset_index()),
            folded("Params", tag("div", tag("pre", text.getvalue()), css="scroll")),
        )
