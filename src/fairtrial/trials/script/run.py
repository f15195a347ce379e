"""One run of a script, and its key."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.machine import ONE_THREAD
from fairtrial.storage import code, store
from fairtrial.storage.digests import derive_seed, digest
from fairtrial.training.data import Data
from fairtrial.training.result import Result
from fairtrial.training.script_files import script_digest
from fairtrial.training.script_settings import Script
from fairtrial.training.settings import Arm
from fairtrial.trials.script.cases import ImageFiles, case_table, write_features
from fairtrial.trials.script.process import run_command
from fairtrial.trials.script.scores import read_scores

READER = (code.PACKAGE / "tables/reading.py", code.PACKAGE / "tables/numbers.py")
LARGEST_SEED = 2**31 - 1  # of R and Java
LAST_LINES, LAST_BYTES = 20, 4000  # of the log, in an error


@cache
def code_key() -> str:
    files = [*code.keyed_files(Path(__file__).parent), *READER]
    return digest(code.files_digest(files), code.minor_versions(), derive_seed("example"))


@dataclass(frozen=True)
class ScriptJob:
    """Of the arm's other settings, only the attribute, the inputs and the threads reach a script."""

    script: Script
    arm: Arm
    seed: int
    data: Data
    external: Mapping[str, Data]  # further test cases, by their cohort's name

    @property
    def size(self) -> int:
        return self.arm.image_size or self.data.images.shape[1]

    @cached_property
    def files(self) -> str:
        return script_digest(self.script)

    @cached_property
    def key(self) -> str:
        groups = self.data.cases[self.arm.attribute].tolist() if self.arm.attribute else None
        external = [[name, data.cases_digest] for name, data in self.external.items()]
        inputs = [self.data.cases_digest, groups, external, self.size]
        return digest(code_key(), self.files, inputs, self.seed, self.arm.threads)

    def run(self, log: Path | None = None) -> Result:
        """A script saves no model. In its place, the result's `weights` hold the scores of each external cohort."""
        from fairtrial.training import devices

        data, parts = self.data, [self.data, *self.external.values()]
        if absent := data.target.unseen(data.labels[data.train]):
            raise UserError(f"no training case is of the class {absent[0]}")
        table = case_table(parts, self.arm.attribute, self.seed)
        before = self.files
        with store.scratch() as folder:
            scores, seconds = self._scores(parts, table, folder, log)
        if script_digest(self.script) != before:
            raise UserError("a file of the script changed during the run, so its result is not stored: run again")

        by_place = pd.DataFrame(scores, table.index)
        own, *others = (by_place.loc[part].loc[one.scored].to_numpy() for part, one in enumerate(parts))
        result = Result(own, weights=dict(zip(self.external, others, strict=True)))
        result.about = {"external_cohorts": list(self.external)}
        result.made_with = code.library_versions() | {"device": devices.describe()}
        result.log.cost(seconds=seconds)
        return result

    def _scores(
        self, parts: list[Data], table: pd.DataFrame, folder: Path, kept_log: Path | None
    ) -> tuple[np.ndarray, float]:
        log = kept_log or folder / ".log"
        paths = {"cases": folder / "cases.csv", "scores": folder / "scores.csv"}
        images = []
        if self.data.features is None:
            images = [ImageFiles(data, self.size, code_key()) for data in parts]
            table = table.assign(image=[images[part].path(row) for part, row in table.index])
        else:
            paths["features"] = folder / "features.npy"
            write_features([np.asarray(data.features) for data in parts], table, paths["features"])
        table.to_csv(paths["cases"], index=False)
        words, started = self.script.words({**paths, "seed": self.seed & LARGEST_SEED}), time.perf_counter()
        try:
            run_command(words, folder, log, self._variables(), self.script.timeout_minutes)
            seconds = time.perf_counter() - started
            for files in images:
                files.require_intact()
            return read_scores(paths["scores"], table, self.data.target), seconds
        except UserError as error:
            problem = str(error).replace(f"{folder}{os.sep}", "the script's ").removesuffix(".")
            name = f"Its log, {log}," if kept_log else "Its log"
            raise type(error)(f"{problem}. {_end_of(log, name)}") from None

    def _variables(self) -> dict[str, str]:
        from fairtrial.training.devices import device

        variables = dict.fromkeys(ONE_THREAD, str(self.arm.threads))
        variables |= {"FAIRTRIAL_DEVICE": str(device()), "PYTHONHASHSEED": "0"}
        variables["PYTHONUNBUFFERED"] = "1"  # or a script that is ended would lose the end of its log
        if device().type == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        return variables


def new_log(name: str) -> Path:
    """In the store, which nobody is sent: a script may print anything. `fairtrial prune` knows this form of name."""
    folder = store.root() / "logs"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / re.sub(r"[^\w.]+", "-", f"{time.strftime('%Y-%m-%d-%H%M%S')} {name} {os.getpid()}.log")


def _end_of(log: Path, name: str) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LAST_BYTES))
        lines = file.read().decode(errors="replace").strip().splitlines()[-LAST_LINES:]
    return "\n  ".join([f"{name} ends:", *lines]) if lines else "It printed nothing."
