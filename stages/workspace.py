"""Ready this copy of the project: keep patient data out of git, and move outdated verdicts aside."""

from fairtrial.config import layout, params, stage
from fairtrial.pipeline import leftovers, workspace
from fairtrial.pipeline.validation import read_project


def main() -> None:
    project = read_project(params.load())
    project.require_no_problems()
    for folder in workspace.exposed_folders(project):
        workspace.ignore_in_git(folder)
        print(f"{folder} holds patient data, so it is now listed in .gitignore.")
    if retired := leftovers.retire_results(project.trials):
        print(f"Results of trials that the params no longer have are now in {retired}.")
    leftovers.drop_external_records(project.external)
    for name in project.cohorts_without_text():  # no stage writes these deps of their trials
        for parent in (layout.REPORTS, layout.VECTORS):
            (parent / name).mkdir(parents=True, exist_ok=True)
    for marker in (layout.WORKSPACE / "ready", layout.WORKSPACE / "local", layout.EXTERNAL / "ready"):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text("The stage `workspace` has run.\n")


if __name__ == "__main__":
    stage.run(main)
