"""The first `params.yaml` of a project that `fairtrial new` makes."""

import io
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fairtrial.config.errors import UserError, counted
from fairtrial.config.settings import parse
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin, own_size
from fairtrial.project.starter_claims import BALANCING_TOLERANCE, FirstClaims
from fairtrial.project.survey import Survey
from fairtrial.reporting.names import LONGEST_LABEL
from fairtrial.tables.labels import POSITIVE
from fairtrial.tables.names import fold

DEFAULT_MODEL = "facebook/dinov2-small"
NAME = "main"  # of the data set, the cohort and the trial
USUAL_SIZE = 224  # for a model that does not state its own
LARGEST_ON_CPU, LARGEST_ON_GPU = 224, 518  # unless --image-size asks for more
FOLDS = 5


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
        return 0 if self.found.settings["columns"]["split"] else FOLDS

    @property
    def first(self) -> str:
        return next(iter(self.inputs))

    @property
    def image_size(self) -> int:
        """The cohort's, from which no arm's images are enlarged. It is 0 with given features."""
        return max(one.image_size or 0 for one in self.inputs.values())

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
        yield f"    title: {inline(self._title()[:LONGEST_LABEL])}"
        yield "    names:  # for pages and exports. `groups` and `findings` can have names too"
        for kind, names in self._names().items():
            yield f"      {kind}: {inline({key: name[:LONGEST_LABEL] for key, name in names.items()})}"
        yield "    train:"
        if self.folds:
            yield f"      folds: {self.folds}  # each seed tests every subject; saved models learn from all"
        if self.folds and self.found.attributes:
            yield f"      stratify: {inline(self.found.attributes[:1])}  # its groups are dealt evenly to the folds"
        if not self.folds:
            yield "      # On one fixed split a probe is exact: two seeds show that it always gives the same model."
            yield "      # So the claims are about these fitted models. For claims about the method, add"
            yield "      # `folds: 5`, which draws new splits from all subjects."
        yield f"      seeds: {[0, 1, 2, 3, 4] if self.folds == 2 else [0, 1]}"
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

    def _title(self) -> str:
        found, column = self.found, self.found.settings["columns"].get("label")
        if found.task == "findings":
            return f"Detecting {counted(len(found.classes), 'finding')} in {found.settings['file']}"
        if found.task == "classes" and len(found.classes) == 2 and fold(found.classes[1]) not in POSITIVE:
            return f"Detecting {found.classes[1]} in {found.settings['file']}"
        return f"Predicting {found.header(column)} in {found.settings['file']}"

    def _names(self) -> dict[str, dict[str, str]]:
        """A model goes by the end of its name, unless two would then have the same."""
        found, short = self.found, {arm: Path(one.title).name for arm, one in self.inputs.items()}
        arms = short if len(set(short.values())) == len(short) else {arm: arm for arm in self.inputs}
        for attribute in found.attributes[:1]:
            arms["balanced"] = f"{arms[self.first]} balanced by {found.header(attribute)}"
        columns = [*filter(None, [found.settings["columns"].get("label")]), *found.attributes]
        spelt = {column: found.header(column) for column in columns if found.header(column) != column}
        return {"arms": arms, "columns": spelt} if spelt else {"arms": arms}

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
        headline = ["qwk"] if self.found.task == "grades" else []
        yield f"      metrics: {inline([*headline, 'auc', 'sensitivity', 'specificity', 'positive_auc'])}"
        chance = {"arm": self.first, "metric": "auc", "target": 0.5}
        yield f"      positive_control: {inline(chance)}  # a model that has learnt nothing rules no claim out"
        if self.found.attributes:
            meaning = "the loss of AUC that a smaller gap may cost, and still be a win"
            yield f"      tolerance: {BALANCING_TOLERANCE}  # {meaning}"
        titles = {arm: one.title for arm, one in self.inputs.items()}
        if claims := list(FirstClaims(self.found, titles, of_fitted_models=not self.folds)):
            yield "      claims:  # a margin is the smallest difference that would matter to you"
        for claim in claims:
            yield f"        {claim.name}:"
            yield f"          statement: {inline(claim.statement)}"
            yield f"          comparisons: {inline(claim.comparisons)}"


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
