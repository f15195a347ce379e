"""The first `params.yaml` of a project that `fairtrial new` makes."""

import io
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin, own_size
from fairtrial.project.survey import Survey
from fairtrial.tables.labels import COMMON, telling_names

DEFAULT_MODEL = "facebook/dinov2-small"
NAME = "main"  # of the data set, the cohort and the trial
AUC_MARGIN, RECALL_MARGIN, GROUP_MARGIN = 0.02, 0.05, 0.1
USUAL_SIZE = 224  # for a model that does not state its own
LARGEST_ON_CPU, LARGEST_ON_GPU = 224, 518  # unless --image-size asks for more
FOLDS, SMALL_COHORT = 5, 5000  # with fewer subjects, every one of them is tested


@dataclass(frozen=True)
class Input:
    """What an arm reads: a model's view of the images, or given features."""

    title: str  # as a claim names it
    settings: dict[str, Any]  # of the arm
    image_size: int | None = None


@dataclass(frozen=True)
class Starter:
    found: Survey
    folder: Path  # of the images, as the params name it
    inputs: dict[str, Input]  # by arm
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
        return next(iter(self.inputs))

    @property
    def image_size(self) -> int:
        """The cohort's, from which no arm's images are enlarged. It is 0 with given features."""
        return max(one.image_size or 0 for one in self.inputs.values())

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
        size = {"image_size": self.image_size} if self.image_size else {}
        for key, value in ({"dataset": NAME, **size} | self.found.settings).items():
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
        shared = self._reading(self.first)
        if "backbone" in shared:
            yield "        mode: probe  # a linear head on frozen features; `blocks`, `lora` and `full` train more"
            shared["backbone"] = shared["backbone"] | {"precision": self.precision}
        for key, value in shared.items():
            yield f"        {key}: {inline(value)}"
        yield "      arms:"
        for arm, settings in self._arms().items():
            yield f"        {arm}: {inline(settings)}"

    def _reading(self, arm: str) -> dict[str, Any]:
        sizes_differ = len({one.image_size for one in self.inputs.values()}) > 1
        return self.inputs[arm].settings | ({"image_size": self.inputs[arm].image_size} if sizes_differ else {})

    def _arms(self) -> dict[str, dict[str, Any]]:
        arms = {arm: self._reading(arm) for arm in self.inputs}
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
        model = self.inputs[self.first].title
        for arm, other in list(self.inputs.items())[1:]:
            comparison = {"arm": self.first, "control": arm, "metric": "auc", "margin": AUC_MARGIN}
            yield f"beats_{arm}", f"{model} tells {self.task} better than {other.title}", comparison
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


def backbones(models: list[str], image_size: int | None, largest: int, choices: list[str]) -> dict[str, Input]:
    """Each model at its present revision, under the name of its arm. Without `image_size`, each reads its own."""
    if len(set(models)) < len(models):
        raise UserError("a --model is given twice")
    found: dict[str, Input] = {}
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
        size = image_size or _own_size(parse(Pretrained, entry, "--model"), largest, choices)
        found[_unused(arm, found)] = Input(entry["model"], {"backbone": entry}, size)
    return found


def _own_size(settings: Pretrained, largest: int, choices: list[str]) -> int:
    own, limit = own_size(settings), f"{largest} px, the limit on this machine unless --image-size asks for more"
    if own is None:
        choices.append(f"{settings.model} states no size of its own, so it reads images of {USUAL_SIZE} px.")
    elif own > largest:
        choices.append(f"{settings.model} was made for {own} px. It reads images of {limit}.")
    else:
        choices.append(f"{settings.model} reads images of its own size, {own} px. Own sizes count up to {limit}.")
    return min(own or USUAL_SIZE, largest)


def named_files(files: list[Path]) -> dict[str, Path]:
    """Each file of features under its own name, or its folder's where several files have one name."""
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 - a link may be pointed at a later file
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("a file is given twice as --features")
    stems = [path.stem for path in paths]
    found: dict[str, Path] = {}
    for path in paths:
        found[_unused(slug(path.stem if stems.count(path.stem) == 1 else path.parent.name or path.stem), found)] = path
    return found


def given_features(names: Collection[str]) -> dict[str, Input]:
    return {name if len(names) > 1 else "plain": Input(name, {"features": name}) for name in names}


def _unused(arm: str, taken: Collection[str]) -> str:
    return f"{arm}_{len(taken) + 1}" if arm in (*taken, "balanced") else arm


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
