"""From a trial's `train` section to the settings of each condition and arm."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Generic

from fairtrial.config.errors import UserError
from fairtrial.config.merging import EXTENDS, extended, merge
from fairtrial.config.settings import parse, suggest
from fairtrial.training.settings import GROUP_CRITERIA, A, Shortcut, Sweep, Train

# The keys of an arm that mean something beside `script`.
WITH_A_SCRIPT = ("script", "attribute", "image_size", "features", "threads", "threshold", "shortcut")


@dataclass(frozen=True)
class PlannedArm(Generic[A]):
    """An arm under one condition."""

    condition: str
    arm: str
    candidates: dict[str, A]  # by a label of the swept values; a single one without a sweep
    sweep: Sweep | None

    @property
    def id(self) -> tuple[str, str]:
        return self.condition, self.arm

    @property
    def shortcut(self) -> Shortcut | None:
        return next(iter(self.candidates.values())).shortcut


def plan(kind: type[A], train: Train, where: str) -> list[PlannedArm[A]]:
    for arm in train.save_weights:
        if arm not in train.arms:
            raise UserError(f"{where}.save_weights names the unknown arm '{arm}' ({suggest(arm, train.arms)})")
    arms = extended(train.arms, f"{where}.arms", partial(merge, kind=kind))
    planned = []
    for (condition, shared), (arm, own) in product((train.conditions or {"": {}}).items(), arms.items()):
        place = f"{where} (arm {arm}{f', condition {condition}' if condition else ''})"
        values = merge(merge(train.settings, shared, kind), own, kind)
        sweep = parse(Sweep | None, values.pop("sweep", None), f"{place}.sweep")
        candidates = {label: parse(kind, merge(values, change, kind), place) for label, change in _grid(sweep).items()}
        if sweep and sweep.by in GROUP_CRITERIA and any(one.attribute is None for one in candidates.values()):
            raise UserError(f"{place}: a sweep by {sweep.by} needs an `attribute`")
        if any(one.script for one in candidates.values()):
            _check_script(kind, train, arm, sweep, place)
        planned.append(PlannedArm(condition, arm, candidates, sweep))
    for condition in train.conditions or [""]:
        shortcuts = [one.shortcut for own in planned if own.condition == condition for one in own.candidates.values()]
        if any(shortcut != shortcuts[0] for shortcut in shortcuts):
            raise UserError(f"{where}: all arms must learn from the same cases, so set `shortcut` in a condition")
    return planned


def _check_script(kind: type[A], train: Train, arm: str, sweep: Sweep | None, place: str) -> None:
    """A script passes over the settings that it inherits. One that was written for it must not go unheeded."""
    if arm in train.save_weights:
        raise UserError(
            f"{place}: a script's model cannot be saved, so take the arm out of `save_weights`. "
            "To score further cases, add them as an external cohort"
        )
    given = [key for key, value in train.arms[arm].items() if value is not None and key not in (EXTENDS, "sweep")]
    swept = [key.partition(".")[0] for key in sweep.values] if sweep else []
    for key in [*swept, *(key for key in given if not kind.model_fields[key].is_required())]:
        if key not in WITH_A_SCRIPT:
            raise UserError(f"{place}: `{key}` would not reach the script. Give it its settings in `script.options`")


def _grid(sweep: Sweep | None) -> dict[str, dict[str, Any]]:
    keys = sorted(sweep.values) if sweep else []
    grid = {}
    for values in product(*(sweep.values[key] for key in keys)) if sweep else [()]:
        change: dict[str, Any] = {}
        for key, value in zip(keys, values, strict=True):
            for part in reversed(key.split(".")):
                value = {part: value}
            change = merge(change, value)
        grid[", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True))] = change
    return grid
