"""Expand the params, and write what each later stage reads of them."""

from fairtrial.config import params, stage
from fairtrial.pipeline.resolution import write_resolved
from fairtrial.pipeline.validation import read_project


def main() -> None:
    project = read_project(params.load())
    project.require_no_problems()
    write_resolved(project)


if __name__ == "__main__":
    stage.run(main)
