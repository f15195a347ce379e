"""Expand the params, and write what each later stage reads of them."""

from fairtrial import params, stage
from fairtrial.project.resolution import write_resolved
from fairtrial.project.validation import read_project


def main() -> None:
    project = read_project(params.load())
    project.require_no_problems()
    write_resolved(project)


if __name__ == "__main__":
    stage.run(main)
