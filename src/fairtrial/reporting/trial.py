"""A finished trial, as its notebook sees it, and the sections that every study's notebook has."""

import io
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from fairtrial import formats, layout, params
from fairtrial.cohorts.cohort import Cohort
from fairtrial.errors import counted
from fairtrial.evaluation.predictions import Predictions, load
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.fingerprints import digest
from fairtrial.reporting import verdicts
from fairtrial.reporting.curves import curves_section
from fairtrial.reporting.html import Html, bullets, by_condition, folded, fragment, table, tag

CURVE_ARMS = 4


class Trial:
    def __init__(self, study: str, name: str) -> None:
        self.study, self.name = study, name
        self.params: dict[str, Any] = params.read(f"{study}.{name}", dict)
        self.folder = layout.RUNS / study / name
        self.record = json.loads((self.folder / "runs.json").read_bytes())
        formats.require("runs", self.record.get("format"), self.folder)
        self.cohort = Cohort.read(layout.COHORTS / self.params["cohort"])
        self.evaluation = Evaluation.read(layout.RESULTS / study / name)
        self.judge = JudgeSettings.model_validate(self.params["judge"])
        self._tables: dict[str, pd.DataFrame] = {}

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(run["arm"] for run in self.record["runs"]))

    @cached_property
    def headline_arms(self) -> list[str]:
        """The arms that claims name, or else the first few."""
        claimed = self.evaluation.comparisons.query("claim != ''")[["arm", "control"]].to_numpy().ravel()
        return list(dict.fromkeys([arm for arm in claimed if arm in self.arms] or self.arms))[:CURVE_ARMS]

    @cached_property
    def predictions(self) -> Predictions:
        return load(self.table("predictions"), self.judge)

    @cached_property
    def text(self) -> dict[str, Any]:
        return params.read(f"text.{self.params['cohort']}", dict) if self.study == "fedmme" else {}

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = pd.read_parquet(self.folder / f"{name}.parquet")
        return self._tables[name]

    def caveats(self) -> list[str]:
        """What a reader must know before any figure: synthetic data, subsets, leaks and stand-in models."""
        card = self.cohort.card
        found = ["Synthetic data: these are generated phantoms, and say nothing about patients."] * card["synthetic"]
        found += [remark for remark in card["remarks"] if remark.startswith(("Subset", "Leak"))]
        if crossing := int((self.cohort.cases.groupby("image_hash")["split"].nunique() > 1).sum()):
            found.append(f"Leakage: {crossing:,} identical images are in more than one split.")
        found += [f"Stand-in model: {text}." for text in dict.fromkeys(self._stand_ins())]
        if (seeds := len(self.params["train"]["seeds"])) < 5:
            found.append(f"Provisional: {counted(seeds, 'seed')}, where 5 are advised.")
        stamps = pd.DataFrame([run["made_with"] for run in self.record["runs"]])
        if mixed := [name for name in stamps if stamps[name].nunique() > 1]:
            found.append(f"Mixed runs: they differ in {', '.join(mixed)}; see Provenance.")
        return found

    def _stand_ins(self) -> Iterator[str]:
        """Where the headline arms' models are not the paper's."""
        for settings in (run["about"]["settings"] for run in self.record["runs"] if run["arm"] in self.headline_arms):
            size, model = (
                settings["size"] or self.cohort.images.shape[1],
                settings.get("backbone") or settings["network"],
            )
            if self.study == "fairmoe":
                if not model["clip"]:
                    yield f"{model['image']['model']} and {model['text']['model']} as the towers, in place of CLIP"
                elif model["random"]:
                    yield "a CLIP with random weights, in place of OpenAI's pretrained one"
                if model["frozen_trunk"]:
                    yield "only the layers after the last attention are trained"
            elif self.study == "skewprune":
                if model["family"] == "resnet" or not (model.get("pretrained") or model.get("weights")) or size != 224:
                    start = "pretrained" if model.get("pretrained") or model.get("weights") else "from scratch"
                    yield f"{model['family']} ({start}, {size} px), in place of full-size VGG11 or ViT-B/16"
            elif model["width"] != 1 or model["name"] != "resnet18":
                yield f"{model['name']} at width {model['width']:g}, in place of ResNet-18"
        for reporter in self.text.get("reporters", {}).values():
            name = reporter.get("model") or reporter.get("weights", {}).get("model", "the cohort's notes")
            if "Llama-3.2-11B" not in name:
                yield f"reports from {name}, in place of Llama-3.2-11B-Vision"

    def verdicts(self) -> Html:
        return fragment(bullets(self.caveats(), "warnings"), Html(verdicts.claims_section(self.evaluation)))

    def comparisons(self) -> Html:
        return Html(verdicts.comparisons_section(self.evaluation))

    def estimates(self) -> Html:
        return Html(verdicts.estimates_section(self.evaluation))

    def curves(self) -> Html:
        return Html(curves_section(self.predictions, self.judge, self.headline_arms))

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
                    rows.append([arm, name, value, *own])
            blocks[condition] = table(pd.DataFrame(rows, columns=["arm", "metric", "published", "ours", "low", "high"]))
        return fragment(by_condition(blocks) or tag("p", "The params list no published figure for this data set."))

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
