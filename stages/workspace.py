"""Join this copy of the project to the installed package and its numerical libraries."""

from fairtrial.pipeline import links


def main() -> None:
    links.link_package()
    links.link_libraries()
