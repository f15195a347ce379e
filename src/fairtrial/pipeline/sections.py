"""The shape of `params.yaml`."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from fairtrial.cohorts.settings import CohortSettings, Phantoms
from fairtrial.config.settings import Name, Settings
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.reporting.names import Label, Names
from fairtrial.studies import registry
from fairtrial.text.settings import Text
from fairtrial.training.settings import Sweep, Train


class TrialSettings(Settings):
    """One study on one cohort."""

    cohort: Name
    title: Label | None = None  # of its report
    names: Names = Names()
    external: list[Name] = Field(default=[])  # cohorts that the fitted models are tested on as well
    train: Train
    judge: JudgeSettings = JudgeSettings()
    # A paper's own figures on this data set, shown beside ours: condition -> arm -> "metric [attribute]" -> value.
    published: dict[str, dict[str, dict[str, float]]] = Field(default={})


class CommonSections(Settings):
    """Each entry is validated on its own, so that one mistake hides no other."""

    profile: str = "custom"
    folders: dict[Name, Path] = Field(default={})
    downloads: dict[Name, Any] = Field(default={})
    phantoms: dict[Name, Any] = Field(default={})
    cohorts: dict[Name, Any] = Field(default={})
    text: dict[Name, Any] = Field(default={})
    external: dict[Name, Any] = Field(default={})
    claims: dict[Name, Any] = Field(default={})  # that span trials


def with_fields(base: type[Settings], name: str, **fields: Any) -> Any:
    """A subclass of `base`. Each field is given as (type, default)."""
    return create_model(name, __base__=base, __doc__=base.__doc__, **fields)


Sections = with_fields(CommonSections, "Sections", **dict.fromkeys(registry.STUDIES, (dict[Name, Any], {})))


@cache
def entry_types() -> dict[str, Any]:
    """The type of the entries in each section where one may extend another."""
    trials = {study: _trial_type(study) for study in registry.STUDIES}
    return {"phantoms": Phantoms, "cohorts": CohortSettings, "text": Text, **trials}


def _trial_type(study: str) -> type[TrialSettings]:
    """With its layers of settings typed. Each layer is partial, so this serves merging and the schema, not parsing."""
    kind = registry.arm_class(study)
    layer = with_fields(kind, f"{kind.__name__}Layer", sweep=(Sweep | None, None), extends=(str | None, None))
    named: Any = dict[Name, layer | None]  # type: ignore[valid-type]
    train = with_fields(
        Train, f"{kind.__name__}Train", settings=(layer, None), conditions=(named, {}), arms=(named, {})
    )
    return with_fields(TrialSettings, f"{kind.__name__}Trial", train=(train, ...))
