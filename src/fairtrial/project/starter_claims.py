"""The claims that `fairtrial new` writes. Each statement is true if its claim holds, and false if that is ruled out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fairtrial.project.survey import Survey
from fairtrial.tables.labels import COMMON, telling_names

MODEL_MARGIN, GROUP_MARGIN, GAP_MARGIN = 0.02, 0.1, "25%"
BALANCING_TOLERANCE = 0.05  # it gives up what the groups' prevalences added to the AUC


@dataclass(frozen=True)
class Claimed:
    name: str
    statement: str
    comparisons: list[dict[str, Any]]


@dataclass(frozen=True)
class _Aspect:
    """What the claims about groups are about: the whole task, or one cut of the grades."""

    suffix: str  # of a claim's name
    sensitivity: str
    positives: str
    keys: dict[str, str]  # of a comparison


@dataclass(frozen=True)
class FirstClaims:
    found: Survey
    titles: dict[str, str]  # of the arms that read different inputs. The first is set against the rest
    of_fitted_models: bool  # whether the design can say nothing of the method

    @property
    def first(self) -> str:
        return next(iter(self.titles))

    @property
    def classes(self) -> list[str]:
        column = self.found.settings["columns"].get("label")
        return telling_names(self.found.classes, column and self.found.header(column))

    def __iter__(self) -> Iterator[Claimed]:
        yield from map(self._beats, list(self.titles)[1:])
        for place, attribute in enumerate(self.found.attributes, 1):
            name = attribute if attribute.isascii() and attribute.isidentifier() else f"group{place}"
            yield from (self._alike(f"alike_by_{name.strip('_')}", attribute, aspect) for aspect in self._aspects())
        for attribute in self.found.attributes[:1]:
            yield from (self._balancing(attribute, aspect) for aspect in self._aspects())

    def _beats(self, arm: str) -> Claimed:
        classes, metric, measure = self.classes, "auc", "AUC"
        if self.found.task == "findings":
            does, measure = f"detects the {len(classes)} findings", "mean AUC"
        elif self.found.task == "grades":
            does, metric, measure = "grades the cases", "qwk", "weighted kappa"
        elif len(classes) == 2:
            does = f"tells {classes[1]} from {classes[0]}"
        else:
            does = f"tells the {len(classes)} classes apart"
        # A real gain that is shown to be under the margin is ruled out, so the statement names the margin too.
        statement = f"{self.titles[self.first]} {does} better than {self.titles[arm]}"
        statement += f", perhaps by {MODEL_MARGIN} or more in {measure}"
        comparison = {"arm": self.first, "control": arm, "metric": metric, "margin": MODEL_MARGIN}
        return Claimed(f"beats_{arm}", self._scoped(statement), [comparison])

    def _alike(self, name: str, attribute: str, aspect: _Aspect) -> Claimed:
        disparity = self._disparity(attribute, "sensitivity", "tpr_gap")
        comparison = {"arm": self.first, **disparity, **aspect.keys, "expect": "equivalent", "margin": GROUP_MARGIN}
        groups = f"the groups of {self.found.header(attribute)}"
        statement = f"the {aspect.sensitivity} differs by under {GROUP_MARGIN} between {groups}"
        return Claimed(name + aspect.suffix, _sentence(self._scoped(statement)), [comparison])

    def _balancing(self, attribute: str, aspect: _Aspect) -> Claimed:
        disparity = self._disparity(attribute, "positive_auc", "positive_auc_gap")
        comparison = {"arm": "balanced", "control": self.first, **disparity, **aspect.keys, "margin": GAP_MARGIN}
        statement = f"balancing by {self.found.header(attribute)} narrows the gap between its groups"
        statement += f" in the {aspect.positives}, perhaps by {GAP_MARGIN} or more"
        return Claimed("balancing_helps" + aspect.suffix, _sentence(self._scoped(statement)), [comparison])

    def _aspects(self) -> list[_Aspect]:
        classes, cuts = self.classes, self.found.cuts
        if cuts:
            suffixes = [f"_cut{self.found.classes.index(grade)}" if cuts[1:] else "" for grade in cuts]
            return [
                _Aspect(
                    suffix,
                    f"sensitivity for grade {grade} or more",
                    f"AUC of cases with grade {grade} or more",
                    {"finding": f">={grade}"},
                )
                for grade, suffix in zip(cuts, suffixes, strict=True)
            ]
        if self.found.task == "classes" and len(classes) == 2:
            return [_Aspect("", f"sensitivity for {classes[1]}", f"AUC of cases with {classes[1]}", {})]
        over = f"over the {self.found.task}"
        return [_Aspect("", f"mean sensitivity {over}", f"mean AUC of positives {over}", {})]

    def _disparity(self, attribute: str, metric: str, gap: str) -> dict[str, str]:
        """A signed contrast where there is one, as noise does not widen it as it does a gap."""
        groups = self.found.groups(attribute)
        if len(groups) == 2 and not any(" - " in group for group in groups) and self._can_name(attribute):
            return {"metric": metric, "attribute": attribute, "group": " - ".join(groups)}
        return {"metric": gap, "attribute": attribute}

    def _can_name(self, attribute: str) -> bool:
        """Git takes the params, and a rare group may be a note on one patient."""
        cases = self.found.cases
        if attribute in self.found.settings.get("bins", {}):
            return True
        return bool(cases[cases[attribute] != ""].groupby(attribute)["subject"].nunique().min() >= COMMON)

    def _scoped(self, statement: str) -> str:
        return f"As fitted here, {statement}" if self.of_fitted_models else statement


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
