"""Which rows of a cohort each run of a trial trains on, validates on and is tested on."""

from fairtrial.cohorts.cohort import Cohort
from fairtrial.storage.digests import derive_seed
from fairtrial.training.data import Data, Rows
from fairtrial.training.settings import Shortcut, Train
from fairtrial.trials.folds import fold_rows
from fairtrial.trials.shortcut import with_shortcut


def run_seed(seed: int, fold: int | None) -> int:
    """Each fold has a random start of its own."""
    return seed if fold is None else derive_seed(seed, "fold", fold)


class Design:
    """Runs with the same rows get the same `Data`, whose digest is then taken once."""

    def __init__(self, cohort: Cohort, train: Train, rows: Rows | None = None) -> None:
        """Without folds, `rows` are those of every run; by default the cohort's own split."""
        self.cohort, self.train, self.rows = cohort, train, rows or Rows.stated(cohort)
        self._folds: dict[int, dict[int | None, Rows]] = {}
        self._data: dict[tuple[int | None, int | None, str], Data] = {}

    @property
    def folds(self) -> list[int | None]:
        return list(range(self.train.folds)) if self.train.folds else [None]

    def data(self, seed: int, fold: int | None, shortcut: Shortcut | None) -> Data:
        """With folds, None stands for the final model, which learns from all subjects."""
        key = seed if self.train.folds else None, fold, repr(shortcut)
        if key not in self._data:
            rows = self.rows
            if self.train.folds:
                if seed not in self._folds:
                    self._folds[seed] = fold_rows(self.cohort, self.train.folds, self.train.val_share, seed)
                rows = self._folds[seed][fold]
            rows = with_shortcut(self.cohort, rows, shortcut) if shortcut else rows
            self._data[key] = Data.blind(self.cohort, rows)
        return self._data[key]
