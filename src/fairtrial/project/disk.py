"""What a project needs on the disk besides its own outputs, for `fairtrial plan`."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from contextlib import redirect_stderr, suppress

from fairtrial.cohorts.folder import Folder
from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin
from fairtrial.models.weights import Weights
from fairtrial.pipeline.validation import Project


def unpacked_zips(project: Project, unprepared: Iterable[str]) -> float:
    """Bytes. A data set's zips are unpacked only while a cohort is prepared, so the largest data set counts."""
    datasets = {getattr(project.cohorts[name], "dataset", None) for name in unprepared}
    return max((_unpacked(project, name) for name in datasets if name), default=0)


def _unpacked(project: Project, dataset: str) -> float:
    absent = project.to_download(dataset) if dataset in project.downloads else []
    # Images hardly shrink in a zip, so one that is still to come unpacks to about its own size.
    total = sum(1e9 * (file.gigabytes or 0) for file in absent if _is_zip(file.name))
    folder = project.sections.folders.get(dataset, layout.RAW / dataset)
    for file in Folder(folder).files if folder.is_dir() else []:
        if _is_zip(file.name):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as opened:  # `check` names a damaged one
                total += sum(one.file_size * (2 if _is_zip(one.filename) else 1) for one in opened.infolist())
    return total


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def pretrained_weights(project: Project) -> tuple[float, list[str]]:
    """The bytes that are still to be downloaded, and the models whose size the hub does not tell."""
    sizes, unknown = {}, []
    for part in project.parts():
        if not isinstance(part, Weights) or part.local or not getattr(part, "pretrained", True):
            continue
        try:
            weights = origin(part).weights if isinstance(part, Pretrained) else part
            if weights and weights.model not in sizes:
                sizes[weights.model] = _still_to_download(weights)
        except UserError:
            unknown.append(part.model)
    return sum(sizes.values()), list(dict.fromkeys(unknown))


def _still_to_download(weights: Weights) -> float:
    """A repository may hold its weights in several formats, of which one is read."""
    from huggingface_hub import snapshot_download

    with weights.loading(), redirect_stderr(io.StringIO()):  # it would draw a bar, though it downloads nothing
        files = snapshot_download(
            weights.model, revision=weights.revision, allow_patterns=["*.safetensors", "*.bin"], dry_run=True
        )
    missing: Counter[str] = Counter()
    for file in files:
        if "/" in file.filename or file.filename == "training_args.bin":  # these are never read
            continue
        missing[re.sub(r"-\d+-of-\d+", "", file.filename)] += (file.file_size or 0) if file.will_download else 0
    return 0 if 0 in missing.values() else max(missing.values(), default=0)
