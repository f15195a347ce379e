"""Which rows of a cohort each run of a trial trains on, validates on and is tested on."""

from fairtrial.cohorts.cohort import Cohort
from fairtrial.storage.digests import derive_seed
from fairtrial.training.data import Data
from fairtrial.training.settings import Arm, Shortcut, Train
from fairtrial.trials.folds import fold_rows
from fairtrial.trials.rows import Rows, blind, features_of
from fairtrial.trials.shortcut import with_shortcut


def run_seed(seed: int, fold: int | None) -> int:
    """Each fold has a random start of its own."""
    return seed if fold is None else derive_seed(seed, "fold", fold)


class Design:
    """Runs with the same rows and columns get the same `Data`, whose digest is then taken once."""

    def __init__(self, cohort: Cohort, train: Train) -> None:
        self.cohort, self.train = cohort, train
        self._folds: dict[int, dict[int | None, Rows]] = {}
        self._data: dict[tuple[int | None, int | None, str], Data] = {}

    @property
    def folds(self) -> list[int | None]:
        return list(range(self.train.folds)) if self.train.folds else [None]

    def data(
        self,
        seed: int,
        fold: int | None,
        shortcut: Shortcut | None,
        columns: list[str] | None = None,
        features: str | None = None,
    ) -> Data:
        """With folds, None stands for the final model, which learns from all subjects. `columns` are by default all."""
        key = seed if self.train.folds else None, fold, repr([shortcut, columns, features])
        if key not in self._data:
            rows = self._rows(seed, fold)
            rows = with_shortcut(self.cohort, rows, shortcut) if shortcut else rows
            self._data[key] = blind(self.cohort, rows, columns, features)
        return self._data[key]

    def data_of(self, arm: Arm, seed: int, fold: int | None) -> Data:
        """A user's function is handed the table, and so may read any column."""
        return self.data(seed, fold, arm.shortcut, None if arm.own else arm.columns(), features_of(arm))

    def _rows(self, seed: int, fold: int | None) -> Rows:
        train = self.train
        if not train.folds:
            return Rows.stated(self.cohort)
        if seed not in self._folds:
            self._folds[seed] = fold_rows(self.cohort, train.folds, train.val_share, seed, train.stratify)
        return self._folds[seed][fold]
