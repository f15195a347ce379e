"""Check and expand the params, record the protocol, write what each later stage reads, and tidy up."""

from fairtrial.config import layout
from fairtrial.pipeline import leftovers, resolution, workspace


def main() -> None:
    project = resolution.write_resolved()
    for folder in workspace.exposed_folders(project):
        workspace.ignore_in_git(folder)
        print(f"{folder} holds patient data, so it is now listed in .gitignore.")
    if retired := leftovers.retire_results(project.trials):
        print(f"Results of trials that the params no longer have are now in {retired}.")
    leftovers.drop_external_records(project.external)
    for name in project.cohorts_without_text():  # no stage writes these deps of their trials
        for parent in (layout.REPORTS, layout.VECTORS):
            (parent / name).mkdir(parents=True, exist_ok=True)
    layout.EXTERNAL.mkdir(parents=True, exist_ok=True)
    (layout.EXTERNAL / "ready").write_text("Trials depend on this folder, which may hold nothing else.\n")
