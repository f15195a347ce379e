"""The first `params.yaml` of a project that `fairtrial new` makes."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin
from fairtrial.project.survey import Survey
from fairtrial.tables.labels import COMMON, telling_names

DEFAULT_MODEL = "facebook/dinov2-small"
NAME = "main"  # of the data set, the cohort and the trial
AUC_MARGIN, RECALL_MARGIN, GROUP_MARGIN = 0.02, 0.05, 0.1
FOLDS, SMALL_COHORT = 5, 5000  # with fewer subjects, every one of them is tested


@dataclass(frozen=True)
class Starter:
    found: Survey
    folder: Path  # of the images, as the params name it
    backbones: dict[str, dict[str, str]]  # by arm
    image_size: int
    asked_folds: int | None = None  # 0 for none
    precision: str = "float32"  # of the frozen models

    @property
    def folds(self) -> int:
        if self.asked_folds is not None:
            return self.asked_folds
        small = self.found.cases["subject"].nunique() < SMALL_COHORT
        return FOLDS if small and not self.found.settings["columns"]["split"] else 0

    @property
    def first(self) -> str:
        return next(iter(self.backbones))

    @property
    def classes(self) -> list[str]:
        return telling_names(self.found.classes, self.found.settings["columns"]["label"])

    @property
    def task(self) -> str:
        classes = self.classes
        return f"{classes[1]} from {classes[0]}" if len(classes) == 2 else f"the {len(classes)} classes apart"

    def text(self) -> str:
        return "\n".join([*self._cohort(), "", *self._training(), *self._claims()]) + "\n"

    def _cohort(self) -> Iterator[str]:
        yield "# yaml-language-server: $schema=params.schema.json"
        yield "# Review the claims and margins now. Once you have seen results, a change to them is no longer a test."
        yield "profile: own"
        yield ""
        yield "folders:"
        yield f"  {NAME}: {inline(self.folder.as_posix())}"
        yield ""
        yield "cohorts:"
        yield f"  {NAME}:"
        for key, value in ({"dataset": NAME, "image_size": self.image_size} | self.found.settings).items():
            yield f"    {key}: {inline(value)}"

    def _training(self) -> Iterator[str]:
        yield "classifier:"
        yield f"  {NAME}:"
        yield f"    cohort: {NAME}"
        yield "    train:"
        if self.folds:
            yield f"      folds: {self.folds}  # each seed tests every subject; saved models learn from all"
        if self.folds and self.found.attributes:
            yield f"      stratify: {inline(self.found.attributes[:1])}  # its groups are dealt evenly to the folds"
        yield f"      seeds: {[0, 1] if self.folds >= 3 else [0, 1, 2, 3, 4]}"
        yield f"      save_weights: {inline(list(self._arms()))}"
        yield "      settings:"
        yield "        mode: probe  # a linear head on frozen features; `blocks` and `full` train the network too"
        yield f"        backbone: {inline(self.backbones[self.first] | {'precision': self.precision})}"
        yield "      arms:"
        for arm, settings in self._arms().items():
            yield f"        {arm}: {inline(settings)}"

    def _arms(self) -> dict[str, dict[str, Any]]:
        arms: dict[str, dict[str, Any]] = {arm: {"backbone": one} for arm, one in self.backbones.items()}
        arms[self.first] = {}
        if self.found.attributes:
            arms["balanced"] = {"method": "balance_cells", "attribute": self.found.attributes[0]}
        return arms

    def _claims(self) -> Iterator[str]:
        yield "    judge:"
        yield "      metrics: [auc, sensitivity, specificity, worst_cell]"
        chance = {"arm": self.first, "metric": "auc", "target": 0.5}
        yield f"      positive_control: {inline(chance)}  # a model that has learnt nothing rules no claim out"
        if claims := list(self._claimed()):
            yield "      claims:  # a margin is the smallest difference that would matter to you"
        for name, statement, comparison in claims:
            yield f"        {name}:"
            yield f"          statement: {inline(statement)}"
            yield f"          comparisons: [{inline(comparison)}]"

    def _can_name(self, attribute: str) -> bool:
        """Git takes the params, and a rare group may be a note on one patient."""
        cases = self.found.cases
        if attribute in self.found.settings.get("bins", {}):
            return True
        return bool(cases[cases[attribute] != ""].groupby(attribute)["subject"].nunique().min() >= COMMON)

    def _claimed(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        model = self.backbones[self.first]["model"]
        for arm, backbone in list(self.backbones.items())[1:]:
            comparison = {"arm": self.first, "control": arm, "metric": "auc", "margin": AUC_MARGIN}
            yield f"beats_{arm}", f"{model} tells {self.task} better than {backbone['model']}", comparison
        classes = self.classes
        finding = f"sensitivity for {classes[1]}" if len(classes) == 2 else "mean sensitivity"
        for place, attribute in enumerate(self.found.attributes, 1):
            groups = self.found.groups(attribute)
            comparison = {"arm": self.first, "metric": "tpr_gap", "attribute": attribute}
            if len(groups) == 2 and not any(" - " in group for group in groups) and self._can_name(attribute):
                comparison |= {"metric": "sensitivity", "group": " - ".join(groups)}
            name = slug(attribute) if attribute.isascii() and attribute.isidentifier() else f"group{place}"
            statement = f"The {finding} differs by under {GROUP_MARGIN} between the groups of {attribute}"
            yield f"alike_by_{name}", statement, comparison | {"expect": "equivalent", "margin": GROUP_MARGIN}
        for attribute in self.found.attributes[:1]:
            comparison = {"arm": "balanced", "control": self.first, "metric": "worst_cell", "attribute": attribute}
            statement = f"Balancing by {attribute} raises the lowest recall of any class in any group"
            yield "balancing_helps", statement, comparison | {"margin": RECALL_MARGIN}


def backbones(models: list[str]) -> dict[str, dict[str, str]]:
    """Each model at its present revision, under the name of its arm."""
    if len(set(models)) < len(models):
        raise UserError("a --model is given twice")
    found: dict[str, dict[str, str]] = {}
    for model in models or [DEFAULT_MODEL]:
        if model.endswith(".safetensors"):
            raise UserError(
                f"{model}: give the folder that holds it and its config.json, or name it later in the params"
            )
        settings = parse(Pretrained, {"model": model}, "--model")
        if settings.local:
            entry = {"model": Path(model).resolve().as_posix(), "revision": settings.checksum()}
        else:
            entry = {"model": model, "revision": str(origin(settings).revision)}
        arm = slug(Path(model).name.removeprefix("open_clip:")) if len(models) > 1 else "plain"
        found[f"{arm}_{len(found) + 1}" if arm in (*found, "balanced") else arm] = entry
    return found


def slug(text: str) -> str:
    """A name that starts with a letter, so that YAML takes it for text."""
    words = "_".join(re.findall(r"[a-z0-9]+", text.lower()))
    return words if words[:1].isalpha() and words not in ("true", "false", "null") else f"x{words}"


def inline(value: Any) -> str:
    """A value as YAML on one line. A user's text comes back as the same text."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 100_000
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"key": value}, text)
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")
