"""What an arm is told of its cohort, and what it tells a report of itself. No numerical library is imported here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class CohortFacts:
    """None stands for what is not known until the data are read."""

    image_size: int
    attributes: list[str]
    grouped: list[str]  # the attributes that have groups: a number needs bins
    reporters: list[str]
    classes: list[str] | None = None
    has_notes: bool | None = None


@dataclass
class Description:
    """What a run did. It is saved in runs.json, and a report prints it as it is."""

    methods: list[str] = field(default_factory=list)  # sentences for a methods paragraph
    stand_ins: list[str] = field(default_factory=list)  # where its models are not those of the study's paper
    # The learning curve: the names of its loss in the history, and how the names of its parts begin, in their order.
    losses: list[str] = field(default_factory=lambda: ["loss"])
    phases: list[str] = field(default_factory=lambda: ["train"])
    # What arms share in a fair trial, such as their model and image size. A difference is shown beside the verdict.
    setup: dict[str, str] = field(default_factory=dict)
    # Why the run is no test of its method, such as a loss term that never acted. Claims on such an arm stay open.
    reservations: list[str] = field(default_factory=list)
    operating_point: str = "the class with the highest score"  # how scores became a prediction


def threshold_in_words(threshold: Mapping[Any, float] | str | float) -> str:
    """A threshold is a target such as {"sensitivity": 0.9}, "tuned", or a number."""
    if isinstance(threshold, Mapping):
        [(metric, target)] = threshold.items()
        return f"a threshold set for a {metric} of {target:g} on validation cases"
    if threshold == "tuned":
        return "the threshold of best balanced accuracy on validation cases"
    return f"a fixed threshold of {threshold:g}"
