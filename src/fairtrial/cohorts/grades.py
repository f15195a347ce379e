"""The order of a cohort's grades, and the cuts between them."""

from fairtrial.cohorts.options import option
from fairtrial.cohorts.settings import OwnImages, ReaderSettings
from fairtrial.config.errors import UserError
from fairtrial.tables.grades import grade_numbers, may_mean_ungradable
from fairtrial.tables.labels import class_named


def in_order(classes: list[str], settings: ReaderSettings) -> list[str]:
    """Lowest first. A public data set's reader knows the order, and `classes` states it."""
    if len(classes) < 3:
        raise UserError(f"{option('ordinal')} needs three or more grades, and there are only {' and '.join(classes)}")
    if isinstance(settings.ordinal, list):
        return _as_listed(classes, settings.ordinal)
    if settings.classes or not isinstance(settings, OwnImages):
        return classes
    return _by_number(classes)


def _as_listed(classes: list[str], listed: list[str]) -> list[str]:
    grades = [class_named(name, classes, "the order of the grades") for name in listed]
    if wrong := [name for name in classes if grades.count(name) != 1]:
        raise UserError(f"the order of the grades must list each exactly once; see {', '.join(wrong)}")
    return grades


def _by_number(classes: list[str]) -> list[str]:
    way = f"list them, lowest first, with {option('ordinal: [LOWEST, ..., HIGHEST]')}"
    if (numbers := grade_numbers(classes)) is None:
        raise UserError(f"the grades {', '.join(classes)} have no plain order: {way}")
    if may_mean_ungradable(numbers):
        raise UserError(
            f"the label -1 could be the lowest grade, or mean ungradable. Leave it out with "
            f"{option('uncertain_labels: skip')} or, if it is a grade, {way}"
        )
    return sorted(classes, key=numbers.__getitem__)


def cuts_among(grades: list[str], settings: ReaderSettings) -> list[str]:
    """As the cohort spells them, lowest first."""
    cuts = {class_named(name.removeprefix(">=").strip(), grades, option("cut")) for name in settings.cuts()}
    if grades[0] in cuts:
        raise UserError(f"{option('cut')}: every case is of grade {grades[0]} or more, so choose a higher one")
    return [grade for grade in grades if grade in cuts]
