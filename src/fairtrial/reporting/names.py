"""Display names: what pages and exports call arms, groups and findings. The result tables keep the keys."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import MARKED_KEY
from fairtrial.config.settings import Settings
from fairtrial.evaluation.rows import Row, marked_reason
from fairtrial.reporting.units import worded
from fairtrial.tables.names import bin_in_words, column_name, fold

LONGEST_LABEL = 200
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_LABEL)]
_BASELINE = re.compile(r"(.+)\+(tuned|sensitivity|specificity|by_.+|at_.+)", re.DOTALL)
_ADJUSTED = ", adjusted for "


class Names(Settings):
    """What pages and exports print in place of a key. A change trains and judges nothing again."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    arms: dict[str, Label] = Field(default={})
    conditions: dict[str, Label] = Field(default={})
    cohorts: dict[str, Label] = Field(default={})  # external ones
    columns: dict[str, Label] = Field(default={})  # attributes, and the column of labels
    groups: dict[str, dict[str, Label]] = Field(default={})  # by attribute
    findings: dict[str, Label] = Field(default={})  # also classes, grades and columns of values

    def over(self, **defaults: Mapping[str, str]) -> "Names":
        """With these names wherever it has none of its own."""
        return self.model_copy(update={kind: {**own, **getattr(self, kind)} for kind, own in defaults.items()})

    def arm(self, key: str) -> str:
        if key in self.arms or not (baseline := _BASELINE.fullmatch(key)):
            return self.arms.get(key, key)
        base, kind = self.arm(baseline[1]), baseline[2]
        if kind.startswith("by_"):
            return f"{base} (thresholds by {self.column(kind.removeprefix('by_'))})"
        if kind.startswith("at_"):
            return f"{base} (threshold matched to {self.arm(kind.removeprefix('at_'))})"
        return f"{base} (tuned threshold)" if kind == "tuned" else f"{base} (threshold set for {kind})"

    def condition(self, key: str) -> str:
        """An external cohort's is `on COHORT`, after any condition of the trial."""
        if key in self.conditions or not (external := re.fullmatch(r"(\S*) ?\bon (\S+)", key)):
            return self.conditions.get(key, key)
        return f"{self.condition(external[1])} on {self.cohort(external[2])}".strip()

    def cohort(self, key: str) -> str:
        return self.cohorts.get(key, key)

    def column(self, key: str) -> str:
        """Or several, joined by `x` or by `and`. A key has no spaces."""
        named = {column_name(name): label for name, label in self.columns.items()}
        parts = re.split("( x | and )", key)
        parts[::2] = [named.get(column_name(part), part.replace("_", " ")) for part in parts[::2]]
        return "".join(parts)

    def finding(self, key: str) -> str:
        named = {fold(name): label for name, label in self.findings.items()}
        if fold(key) in named or not key.startswith(">="):
            return named.get(fold(key), key)
        grade = self.finding(key.removeprefix(">="))
        return f"grade {grade} or more" if grade[:1].isdigit() else f"{grade} or more"

    def group(self, attribute: str, key: str) -> str:
        """A group, an intersection `A x B`, or a contrast `A - B`, which may be adjusted."""
        text, adjusted, strata = key.partition(_ADJUSTED)
        text = re.sub(r"(?:^|(?<= - )|(?<= x )|(?<= to ))(<|>=)-?\d\S*", lambda found: bin_in_words(found[0]), text)
        columns, named = attribute.split(" x "), {column_name(name): own for name, own in self.groups.items()}
        for place, column in enumerate(columns):
            # A group's own name may hold a separator, so the names are searched for, and the text is not split.
            before = "(?<= x )" if place else "(?:^|(?<= - ))"
            after = "(?= x )" if place < len(columns) - 1 else "(?=$| - )"
            text = _replaced(text, named.get(column, {}), before, after)
        return text + adjusted + self.column(strata)

    def text(self, sentence: str) -> str:
        """With each marked key replaced."""

        def named(found: re.Match[str]) -> str:
            kind, attribute, key = found.groups()
            namers = {"arm": self.arm, "attribute": self.column, "finding": self.finding}
            return self.group(attribute, key) if kind == "group" else namers[kind](key)

        return MARKED_KEY.sub(named, sentence)

    def rows(self, rows: Iterable[Row], unit: str) -> list[Row]:
        """Rows of a result table as a page shows them, with a `unit` such as patient in place of a subject."""

        def sentence(text: str) -> str:
            return self.text(worded(text, unit))

        def remarks(cell: str) -> str:
            own = json.loads(cell or "{}")
            pairs = {name: [list(map(sentence, pair)) for pair in own.get(name, [])] for name in ("warnings", "note")}
            return cell and json.dumps(pairs)

        namers: dict[str, Callable[[str], str]] = {"arm": self.arm, "control": self.arm, "condition": self.condition}
        namers |= {"attribute": self.column, "adjusted": self.column, "finding": self.finding}
        namers |= {"remarks": remarks, "settled_by": sentence}
        namers, group, found = {name: cache(namer) for name, namer in namers.items()}, cache(self.group), []
        for row in rows:
            cells = row._asdict() if hasattr(row, "_asdict") else vars(row)
            shown = {name: namer(cells[name]) for name, namer in namers.items() if name in cells}
            if "group" in cells:
                shown["group"] = group(row.attribute, row.group)
            if "reason" in cells:
                shown["reason"] = sentence(marked_reason(row))
            found.append(SimpleNamespace(**(cells | shown)))
        return found


def _replaced(text: str, labels: Mapping[str, str], before: str, after: str) -> str:
    named = {bin_in_words(key).lower(): label for key, label in labels.items()}
    keys = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    if not keys:
        return text
    return re.sub(f"{before}({keys}){after}", lambda found: named.get(found[0].lower(), found[0]), text, flags=re.I)


def require_distinct(what: str, pairs: Iterable[tuple[str, str]]) -> None:
    """Of (key, display name). Results that shared a name would be taken for each other."""
    keys: dict[str, str] = {}
    for key, name in pairs:
        if keys.setdefault(name, key) != key:
            raise UserError(f"names: the {what} '{keys[name]}' and '{key}' would both be called '{name}'")


def require_distinct_rows(keyed: Sequence[Row], shown: Sequence[Row]) -> None:
    pairs = list(zip(keyed, shown, strict=True))
    for column in ("arm", "condition", "attribute", "finding"):
        require_distinct(f"{column}s", ((getattr(old, column), getattr(new, column)) for old, new in pairs))
    groups = ((f"{old.attribute} {old.group}", f"{new.attribute} {new.group}") for old, new in pairs)
    require_distinct("groups", groups)
