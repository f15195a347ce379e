"""When two cells of a user's table mean the same."""

import re
import unicodedata
from typing import Literal

BlankRule = Literal["error", "negative", "skip"]
UncertainRule = Literal["class", "positive", "negative", "skip"]

NEGATIVE = {"0", "-1", "no", "n", "false", "negative", "neg"}
POSITIVE = {"1", "yes", "y", "true", "positive", "pos"}
MISSING = {"na", "n/a", "#n/a", "nan", "null", "?", "-"}
# The further words may be a real class or code, so they earn a remark and no more.
PERHAPS_MISSING = MISSING | {"none", "--", ".", "missing", "-1", "-999", "unk", "u", "not available", "not reported"}
UNKNOWN_NUMBERS = {"", "unknown", *PERHAPS_MISSING} - {"-1", "-999"}
UNKNOWN_IDS = {"", "unknown", "anonymous", "anonymized", "anonymised", *PERHAPS_MISSING} - {"u"}
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
FORMULA = r"('*[=+\-@\t\r])"
# A cell that is a measurement. With a leading zero it is a code.
NUMERIC = r"[+-]?(?!0\d)\d*[.,]?\d+([eE][+-]?\d+)?\s*%?|\d{1,3}\s*[DWMYdwmy+]|[>\u2265]=?\s*\d+"
MAX_LEVELS = 10  # a numeric column with more values is a measurement, not a set of codes
SPACE = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff"


def column_name(text: object) -> str:
    """A header cell as tables are keyed: stripped, in lower case, with `_` for spaces."""
    return "_".join(unicodedata.normalize("NFC", str(text)).strip(SPACE).lower().split())


def fold(text: str) -> str:
    """The form in which `Female`, `female ` and `FEMALE.`, or `1` and `1.0`, are one name."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|([^\W\d])\.$", lambda found: found[1] or found[2], plain)


def natural(text: str) -> list[tuple[str, int]]:
    """A sort key under which `site 2` precedes `site 10`."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,18})", text.casefold())]


def telling_names(classes: list[str], column: str | None) -> list[str]:
    """Classes as a sentence names them. A bare 1 or yes says nothing without its column."""
    return [f"{column} {name}" if column and fold(name) in NEGATIVE | POSITIVE else name for name in classes]
