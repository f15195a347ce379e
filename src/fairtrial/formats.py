"""The version of each stored format. A change to a format raises its number, and its reader migrates older files."""

from pathlib import Path

from fairtrial.errors import UserError

VERSIONS = {"checksums": 1, "cohort": 1, "reports": 1, "vectors": 1, "runs": 1, "model": 1, "results": 1}


def require(kind: str, found: object, path: Path) -> int:
    """The file's version. Every earlier one is readable; a later one is refused."""
    if not str(found).isdecimal() or not int(str(found)):
        raise UserError(f"{path} states no version of the {kind} format: is it a file that fairtrial wrote?")
    if (version := int(str(found))) > VERSIONS[kind]:
        raise UserError(
            f"{path}: its format is {version}, and this fairtrial reads {kind} files up to format {VERSIONS[kind]}: "
            "upgrade fairtrial"
        )
    return version
