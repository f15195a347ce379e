"""Find the groups and contrasts that the settings name, in the table's own spelling."""

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.attributes import UNKNOWN, attribute_name
from fairtrial.evaluation.inputs.predictions import Split
from fairtrial.evaluation.settings import Comparison, JudgeSettings, parts
from fairtrial.evaluation.statistics.quantities import Contrast
from fairtrial.tables.names import bin_in_words, fold


def stated_contrasts(split: Split, settings: JudgeSettings) -> list[Contrast]:
    """Those under `contrasts`, and those that a claim is about."""
    stated: list[str | Contrast] = [
        _contrast(split, attribute_name(name), *pair) for name, pair in settings.contrasts.items()
    ]
    for _, comparison in settings.claimed():
        if comparison.group is not None:
            stated.append(claimed_group(split, comparison, settings))
    return [one for one in dict.fromkeys(stated) if isinstance(one, Contrast)]


def adjusting_columns(settings: JudgeSettings, comparison: Comparison | None = None) -> tuple[str, ...]:
    own = comparison.adjust if comparison and comparison.adjust is not None else settings.adjust
    return tuple(dict.fromkeys(map(attribute_name, own)))


def claimed_group(split: Split, comparison: Comparison, settings: JudgeSettings) -> str | Contrast:
    attribute = attribute_name(comparison.attribute[0])
    found, columns = _find_group(split, attribute, comparison.group or ""), adjusting_columns(settings, comparison)
    if not isinstance(found, Contrast):
        return found
    if attribute in columns:
        raise UserError(f"a contrast of {attribute} cannot be adjusted for {attribute} itself")
    return found._replace(adjusted=columns)


def _find_group(split: Split, attribute: str, text: str) -> str | Contrast:
    """A group, or a contrast `A - B`."""
    groups = {_comparable(group): group for group in split.attributes[attribute].groups}
    if _comparable(text) in groups:
        return groups[_comparable(text)]
    words = text.split(" - ")
    for cut in range(1, len(words)):  # a group's own name may hold " - "
        first, second = " - ".join(words[:cut]), " - ".join(words[cut:])
        if _comparable(first) in groups or cut == len(words) - 1:
            return _contrast(split, attribute, first, second)
    raise UserError(f"{attribute} has no group '{text}' ({suggest(text, groups.values())})")


def _contrast(split: Split, attribute: str, *pair: str) -> Contrast:
    groups = {_comparable(group): group for group in split.attributes[attribute].groups if group != UNKNOWN}
    for name in pair:
        if _comparable(name) not in groups:
            raise UserError(f"{attribute} has no group '{name}' to contrast ({suggest(name, groups.values())})")
    return Contrast(attribute, groups[_comparable(pair[0])], groups[_comparable(pair[1])])


def _comparable(group: str) -> str:
    """The form in which `Female` and `female`, or `<60` and `under 60`, name one group."""
    return " x ".join(bin_in_words(part) for part in parts(fold(group)))
