"""The version of each stored format. A change to a format raises its number and adds a migration."""

from pathlib import Path

from fairtrial.errors import UserError

VERSIONS = {"checksums": 1, "cohort": 1, "reports": 1, "vectors": 1, "runs": 1, "model": 1}


def require(kind: str, found: object, path: Path) -> None:
    if str(found) != str(VERSIONS[kind]):
        raise UserError(
            f"{path} is in {kind} format {found}, and this fairtrial reads format {VERSIONS[kind]}: upgrade fairtrial"
        )
