"""Notice that the installed package is gone, or that a numerical library was upgraded."""

from fairtrial.config import layout
from fairtrial.pipeline import links


def main() -> None:
    links.link_package()
    links.link_libraries()
    layout.RESOLVED_FROM.unlink(missing_ok=True)  # so `resolve` runs, and hands the libraries' versions on
