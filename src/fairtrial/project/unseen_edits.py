"""Find the edits to raw data that `dvc repro` would miss."""

import os
from collections.abc import Iterator
from pathlib import Path

from fairtrial.cohorts.download.checksums import require_as_recorded
from fairtrial.cohorts.folder import Folder
from fairtrial.config import layout
from fairtrial.config.errors import counted
from fairtrial.pipeline.image_folders import images_elsewhere
from fairtrial.pipeline.links import IMAGE_LINKS
from fairtrial.pipeline.validation import Project
from fairtrial.storage.digests import file_digest


def look_for_unseen_edits(project: Project) -> None:
    """Add them to the project's problems."""
    if not Path("dvc.lock").exists():  # nothing has been made yet
        return
    for name in project.downloads:  # DVC does not watch these at all
        if (record := layout.CHECKSUMS / f"{name}.json").exists() and not project.to_download(name):
            with project.noting():
                require_as_recorded(Folder(layout.RAW / name), record)
    watched = [*project.sections.folders.values(), *(IMAGE_LINKS / name for name in images_elsewhere(project))]
    watched += [IMAGE_LINKS / name for name in project.cohorts if project.features_elsewhere(name)]
    for folder in filter(Path.is_dir, watched):
        with project.noting():
            if swapped := list(_mend_dvcs_memory(Folder(folder).files)):
                project.problems.append(
                    f"{counted(len(swapped), 'file')}, such as {swapped[0].resolve()}, changed but kept the same size "
                    "and time, so DVC took the results for up to date. It has now been told: run `dvc repro`."
                )


def _mend_dvcs_memory(files: list[Path]) -> Iterator[Path]:
    """DVC hashes a file again only when its size or time changes. Yields the files whose hash it had wrong."""
    from dvc.repo import Repo
    from dvc_data.hashfile.hash_info import HashInfo

    with Repo(uninitialized=True) as repo:
        for file in files:
            path = os.path.abspath(file)  # noqa: PTH100 - DVC knows a file by its path through links
            _, known = repo.state.get(path, repo.fs)
            if known and known.name == "md5" and known.value != (actual := file_digest(file, "md5")):
                repo.state.save(path, repo.fs, HashInfo("md5", actual))
                yield file
