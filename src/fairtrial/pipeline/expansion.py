"""The params as they would read if nothing extended anything, and no section were left out."""

from functools import partial
from typing import Any

from fairtrial.config.merging import Values, extended, merge
from fairtrial.pipeline.sections import Sections, entry_types

# DVC reads the first two before anything is expanded. A title and published figures are of one trial alone.
NOT_INHERITED = ("cohort", "dataset", "published", "title")
# Where an inherited entry can be dropped by setting it to null.
REMOVABLE = ("train.arms", "train.conditions", "judge.claims", "judge.contrasts", "reporters")


def expand(values: Values) -> Values:
    whole = dict(Sections()) | values
    for section, kind in entry_types().items():
        if isinstance(whole[section], dict):
            whole[section] = extended(whole[section], section, partial(_inherit, kind))
    return whole


def _inherit(kind: Any, parent: Values, own: Values) -> Values:
    entry = merge({key: value for key, value in parent.items() if key not in NOT_INHERITED}, own, kind)
    for place in REMOVABLE:
        named, inherited = _mapping_at(entry, place), _mapping_at(parent, place)
        for name in [name for name, value in named.items() if value is None and name in inherited]:
            del named[name]  # `merge` made this mapping anew, as both entries have it
    for kind in ("arms", "conditions"):  # an inherited name goes with what it names
        present = {*_mapping_at(entry, f"train.{kind}"), *_mapping_at(own, f"names.{kind}")}
        if named := _mapping_at(entry, f"names.{kind}"):
            kept = {key: name for key, name in named.items() if str(key).partition("+")[0] in present or key in present}
            entry["names"] = entry["names"] | {kind: kept}
    return entry


def _mapping_at(values: Any, key: str) -> Values:
    for part in key.split("."):
        values = values.get(part) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}
