"""One seed of a `small` trial against the usual way, in a project that has prepared its cohort.

The usual way is a process per run, a torchvision DataLoader over image files, and nothing shared between runs. Models,
steps and threads are the same, and noise stands in for the reports' vectors. A probe's process computes its features
once, which favours the usual way. Our time includes decoding each file once.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import in_fresh_process

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config import layout, params
from fairtrial.pipeline import expansion
from fairtrial.storage import store
from fairtrial.studies import registry


class Files:
    """Stands in for a cohort's array, and reads each batch from files."""

    def __init__(self, folder: Path, side: int) -> None:
        from torchvision import datasets, transforms

        steps = transforms.Compose([transforms.Resize(side), transforms.CenterCrop(side), transforms.PILToTensor()])
        self.dataset = datasets.ImageFolder(folder, steps)
        self.shape = (len(self.dataset), side, side, 3)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        from torch.utils.data import DataLoader

        images, _ = next(iter(DataLoader(self.dataset, batch_sampler=[np.atleast_1d(rows).tolist()])))
        return images.permute(0, 2, 3, 1).numpy()[slice(None) if np.ndim(rows) else 0]


def run(
    name: str, trial: str, folder: Path, rows: np.ndarray, arms: list[str], folds: int | None, only: int | None
) -> None:
    """All runs our way, or else `only` the run at that place the usual way."""
    from importlib import import_module

    from torch import nn

    from fairtrial.config.merging import extended, merge
    from fairtrial.models import resnet
    from fairtrial.storage.text_files import Vectors
    from fairtrial.training.settings import Train
    from fairtrial.trials.executor import execute
    from fairtrial.trials.runs import list_runs
    from fairtrial.trials.trial import Trial

    own, module = expansion.expand(params.load())[name][trial], import_module(f"fairtrial.studies.{name}.study")
    whole = Cohort.read(layout.COHORTS / own["cohort"])
    train, files = (
        own["train"] | {"seeds": [0], "save_weights": [], "folds": folds},
        Files(folder, whole.images.shape[1]),
    )
    if name == "fedmme":
        noise = np.random.default_rng(0).standard_normal((len(rows), module.TEXT_WIDTH), np.float32)
        study = module.study(dict.fromkeys(["describe", "planted"], Vectors(noise, np.arange(len(rows)), [])))
    else:
        study = module.STUDY
    train["arms"] = {arm: extended(train["arms"], "arms", merge)[arm] for arm in arms}
    if only is not None:
        resnet._Conv3x3.forward = nn.Conv2d.forward
        if name == "fedmme":
            module.Federation.fit = lambda federation, *arguments: federation.job.fit(*arguments)
        if name == "fairmoe":
            module.Clip.cache_trunks = lambda *_: None
    cohort = Cohort(
        files[np.arange(len(rows))] if only is None else files,
        whole.cases.iloc[rows].reset_index(drop=True),
        whole.card,
    )
    with store.temporary() as scratch:
        if only is None:
            execute(Trial.of(study, Train(**train), cohort), scratch, scratch)
        else:
            list_runs(Trial.of(study, Train(**train), cohort))[only].result()


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    in_fresh_process(run, *arguments)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=registry.STUDIES)
    parser.add_argument("trial")
    parser.add_argument("--share", type=float, default=1, help="of the cases")
    parser.add_argument("--arm", action="append", help="by default all of the trial's")
    parser.add_argument("--no-folds", action="store_true", help="train once, on the cohort's own split")
    options = parser.parse_args()
    own = expansion.expand(params.load())[options.study][options.trial]
    cohort = Cohort.read(layout.COHORTS / own["cohort"])
    rows = np.sort(cohort.cases.groupby("split").sample(frac=options.share, random_state=0).index)
    with store.temporary() as scratch:
        (scratch / "all").mkdir()
        for place, row in enumerate(rows):  # already at the cohort's size, which favours the usual way
            Image.fromarray(np.array(cohort.images[row])).save(scratch / f"all/{place:06d}.jpg", quality=95)
        arms = options.arm or list(own["train"]["arms"])
        folds = None if options.no_folds else own["train"].get("folds")
        runs = len(arms) * (folds or 1) * len(own["train"].get("conditions") or [""])
        arguments = options.study, options.trial, scratch, rows, arms, folds
        ours = seconds(*arguments, None)
        usual = sum(seconds(*arguments, place) for place in range(runs))
    print(f"{len(rows)} cases, {runs} runs: the usual way {usual:.0f} s, ours {ours:.0f}, {usual / ours:.1f}x")


if __name__ == "__main__":
    main()
