"""When two cells of a user's table mean the same."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Literal

BlankRule = Literal["error", "negative", "skip", "class"]
UncertainRule = Literal["class", "positive", "negative", "skip"]

MISSING = {"na", "n/a", "#n/a", "nan", "null", "?", "-"}
# The further words may be a real class or code, so they earn a remark and no more.
PERHAPS_MISSING = MISSING | {"none", "--", ".", "missing", "-1", "-999", "unk", "u", "not available", "not reported"}
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
FORMULA = r"('*[=+\-@\t\r])"
SPACE = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff"


def column_name(text: object) -> str:
    """A header cell as tables are keyed: stripped, in lower case, with `_` for spaces."""
    return "_".join(unicodedata.normalize("NFC", str(text)).strip(SPACE).lower().split())


def spellings(header: Iterable[object]) -> dict[str, str]:
    """Each column's key, with its header as the user wrote it."""
    return {column_name(cell): " ".join(str(cell).strip(SPACE).split()) for cell in header if column_name(cell)}


def fold(text: str) -> str:
    """The form in which `Female`, `female ` and `FEMALE.`, or `1` and `1.0`, are one name."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|([^\W\d])\.$", lambda found: found[1] or found[2], plain)


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each name of a column, its commonest spelling there. For a whole number, that is its shortest."""
    rarest_first = sorted(counts, key=lambda name: (counts[name], name))
    usual = {fold(name): name for name in rarest_first}
    usual |= {key: key for key in usual if key.lstrip("-").isdigit()}
    return {name: usual[fold(name)] for name in counts}


def natural(text: str) -> tuple[list[tuple[str, int]], str]:
    """A sort key under which `site 2` precedes `site 10`."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,18})", text.casefold())], text


def bin_in_words(name: str) -> str:
    """A bin's name as a cohort spells it: `under 40`, `40 to under 60` or `60 and over`. Other names stay."""
    name = re.sub(r"^>=(-?\d\S*)$", r"\1 and over", name)
    return re.sub(r"<(-?\d\S*)$", r"under \1", name)
