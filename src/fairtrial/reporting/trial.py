"""A finished trial, as its notebook sees it, and the sections that every study's notebook has."""

import io
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from fairtrial.cohorts.cohort import DOUBTFUL, LEAKAGE, LEAKY_RECIPE, SUBSET, Cohort
from fairtrial.config import layout, params
from fairtrial.config.errors import counted
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.inputs.predictions import Predictions, load
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.verdicts.comparisons import SEEDS
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting import methods_text, verdicts
from fairtrial.reporting.answer import answer
from fairtrial.reporting.caveats import MIXED_RUNS, STAND_IN, SYNTHETIC, caveat
from fairtrial.reporting.curves import curves_section
from fairtrial.reporting.external import external_section
from fairtrial.reporting.html import Html, bullets, by_condition, folded, fragment, join, nothing, table, tag
from fairtrial.reporting.judged import AT_HALF, Judged
from fairtrial.storage.digests import digest
from fairtrial.storage.run_records import read_record
from fairtrial.tables.labels import telling_names
from fairtrial.training.description import Description


class FinishedTrial(Judged):
    def __init__(self, study: str, name: str) -> None:
        self.study, self.name = study, name
        self.folder = layout.RUNS / study / name
        self.record = read_record(self.folder)
        self._settings = params.load(params.resolved_file(f"report_{study}", name))
        self.title: str = self._settings["title"]  # of the study
        self.params: dict[str, Any] = self._settings["trial"]
        self.cohort = Cohort.read(layout.COHORTS / self.params["cohort"])
        label_column = self.cohort.card["settings"].get("columns", {}).get("label")
        self.classes, self.subjects = telling_names(self.cohort.classes, label_column), _subjects(self.cohort)
        self.evaluation = Evaluation.read(layout.RESULTS / study / name)
        self.judge = JudgeSettings.model_validate(self.params.get("judge", {}))
        self._tables: dict[str, pd.DataFrame] = {}

    @property
    def text(self) -> dict[str, Any]:
        """The cohort's reporters and encoder, if the study reads any."""
        return self._settings["text"]

    @cached_property
    def cases(self) -> pd.DataFrame:
        """The cohort's cases, each in the split that the runs were given."""
        return self.cohort.cases.assign(split=self.table("splits")["split"])

    @property
    def folds(self) -> int | None:
        return self.params["train"].get("folds")

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(run["arm"] for run in self.record["runs"]))

    @cached_property
    def predictions(self) -> Predictions:
        return load(self.table("predictions"), self.judge.on_cohort(None))

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = pd.read_parquet(self.folder / f"{name}.parquet")
        return self._tables[name]

    def description(self, run: dict[str, Any]) -> Description:
        """Of an entry of `record["runs"]`."""
        return Description(**run["description"])

    def caveats(self) -> list[Remark]:
        """What a reader must know before any figure: synthetic data, subsets, leaks and stand-in models."""
        found = []
        if self.cohort.card["synthetic"]:
            found.append(caveat(SYNTHETIC, "these are generated phantoms, and say nothing about patients"))
        kinds = (SUBSET, DOUBTFUL, LEAKY_RECIPE, *([] if self.folds else [LEAKAGE]))  # folds replace the split
        found += [remark for remark in self.cohort.remarks if remark.kind in kinds]
        if crossing := int((self.cases.groupby("image_hash")["split"].nunique() > 1).sum()):
            found.append(caveat(LEAKAGE, f"{crossing:,} identical images are in more than one split"))
        headline = [self.description(run) for run in self.record["runs"] if run["arm"] in self.headline_arms]
        found += dict.fromkeys(caveat(STAND_IN, text) for one in headline for text in one.stand_ins)
        if self.folds and (copies := int((self.cases.groupby("image_hash")["subject"].nunique() > 1).sum())):
            found.append(
                caveat(LEAKAGE, f"{copies:,} identical images belong to several subjects, which folds may part")
            )
        if (runs := len(self.params["train"]["seeds"]) * (self.folds or 1)) < SEEDS:
            found.append(
                caveat(
                    Caution.PROVISIONAL, f"{counted(runs, 'run' if self.folds else 'seed')}, where {SEEDS} are advised"
                )
            )
        stamps = pd.DataFrame([run["made_with"] for run in self.record["runs"]])
        if mixed := [name for name in stamps if stamps[name].nunique() > 1]:
            found.append(caveat(MIXED_RUNS, f"they differ in {', '.join(mixed)}; see the provenance"))
        return found

    def operating_point(self, condition: str, arm: str) -> str:
        runs = [run for run in self.record["runs"] if run["arm"] == arm]
        # An external cohort's condition is no run's own.
        point = self.description(next((run for run in runs if run["condition"] == condition), runs[0])).operating_point
        return AT_HALF if len(self.classes) == 2 and point == Description.operating_point else point

    def methods(self) -> Iterator[str]:
        yield "The trial was run with fairtrial."
        yield from methods_text.data(self.cohort, self.subjects)
        yield from methods_text.split(self.cases, self.folds, len(self.params["train"]["seeds"]), self.subjects)
        runs: dict[tuple[str, str], list[list[str]]] = {}
        for run in self.record["runs"]:
            side = run["about"]["settings"]["image_size"] or self.cohort.images.shape[1]
            sentences = [f"It read images of {side} px.", *self.description(run).methods]
            runs.setdefault((run["condition"], run["arm"]), []).append(sentences)
        yield from methods_text.arms(runs)
        for name, external in self.external_cohorts.items():
            yield f"The fitted models and thresholds were applied unchanged to {external['cases']:,} images of {name}."
        yield from methods_text.judging(self)
        yield from map(str, self.caveats())

    def answer(self) -> Html:
        return answer(self)

    def claims(self) -> str:
        return verdicts.claims_section(self.evaluation)

    def verdicts(self) -> Html:
        return fragment(bullets(self.caveats(), "warnings"), Html(self.claims()))

    def methods_paragraph(self) -> Html:
        return fragment(tag("p", " ".join(self.methods())))

    def comparisons(self) -> str:
        return verdicts.comparisons_section(self.evaluation)

    def estimates(self) -> Html:
        gaps = verdicts.gaps_section(self.evaluation, self.headline_arms)
        return join([Html(gaps), Html(verdicts.estimates_section(self.evaluation))])

    def setups(self) -> Html:
        """Each arm's model and budget."""
        runs = {(run["condition"], run["arm"]): self.description(run) for run in self.record["runs"]}
        shown = pd.DataFrame(
            [{"condition": condition, "arm": arm, **one.setup} for (condition, arm), one in runs.items()]
        )
        return table(shown.loc[:, (shown != "").any()])

    @cached_property
    def external_cohorts(self) -> dict[str, Any]:
        path = self.folder / "external.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def external(self) -> Html:
        return external_section(self.evaluation, self.external_cohorts)

    def curves(self) -> str:
        return curves_section(self.predictions, self.judge, self.headline_arms, self.evaluation.estimates)

    def published(self) -> Html:
        """The paper's figures beside ours. A profile lists them only where the data set is the same."""
        ours = self.evaluation.estimates.query("group == ''").set_index(["condition", "arm", "metric", "attribute"])
        blocks = {}
        for condition, arms in self.params.get("published", {}).items():
            rows = []
            for arm, figures in arms.items():
                for name, value in figures.items():
                    key = (condition, arm, *name.partition(" ")[::2])
                    own = ours.loc[key, ["value", "low", "high"]] if key in ours.index else [float("nan")] * 3
                    rows.append([arm, " by ".join(filter(None, [METRICS[key[2]].name, key[3]])), value, *own])
            blocks[condition] = table(pd.DataFrame(rows, columns=["arm", "metric", "published", "ours", "low", "high"]))
        return fragment(by_condition(blocks)) if blocks else nothing("The params list no published figure.")

    def provenance(self) -> Html:
        text, yaml = io.StringIO(), YAML(typ="safe")
        yaml.dump({"trial": self.params, "cohort": self.cohort.card["settings"], "text": self.text}, text)
        hashes = {"params": digest(self.params), "data": self.record["data"], "training code": self.record["code"]}
        stamps = pd.DataFrame([run["made_with"] for run in self.record["runs"]]).value_counts().rename("runs")
        return fragment(
            table(pd.DataFrame({"of": list(hashes), "hash": list(hashes.values())})),
            table(stamps.reset_index()),
            folded("Params", tag("div", tag("pre", text.getvalue()), css="scroll")),
        )


def _subjects(cohort: Cohort) -> str:
    """Some data sets know only the lesion, or nothing but the image."""
    card = cohort.card
    if card["synthetic"]:
        return "phantoms"
    if card["source"] == "isic2019" or card["settings"].get("lesion_index"):
        return "lesions"
    return "subjects" if card["source"] in ("medmnist", "fitzpatrick17k") else "patients"
