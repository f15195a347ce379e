"""The version of each stored format. A change to a format raises its number, and adds to `migrations`."""

from pathlib import Path

from fairtrial.config.errors import UserError

VERSIONS = {
    "checksums": 1,
    "cohort": 2,
    "reports": 2,
    "vectors": 2,
    "runs": 2,
    "model": 4,
    "results": 1,
    "features": 1,
    "protocol": 1,
}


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
