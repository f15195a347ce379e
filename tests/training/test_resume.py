import shutil

import pandas as pd
import pytest
from helpers import run_trial
from toys import ARMS, toy_study

from fairtrial.storage import store
from fairtrial.training import resume
from fairtrial.training.log import Log


@pytest.mark.parametrize(
    ("name", "arm", "part"),
    [
        ("fairmoe", {}, "train"),
        ("skewprune", {}, "tune"),
        ("fedmme", {"method": "dafl"}, "student"),
        ("fedmme", {"method": "dense"}, "student"),
        ("fedmme", {"method": "fedisca"}, "student"),
    ],
)
def test_a_run_goes_on_from_its_last_epoch_to_the_same_bits(cohort, tmp_path, monkeypatch, capsys, name, arm, part):
    def trial():
        return run_trial(toy_study(name, cohort), cohort, tmp_path, ARMS[name], {"arm": arm})

    whole = trial()
    shutil.rmtree(store.root())
    history = Log.history

    def interrupted(log, where, epoch, **values):
        if (where, epoch) == (part, 3):
            raise KeyboardInterrupt
        history(log, where, epoch, **values)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(resume, "INTERVAL", 0)
        patch.setattr(Log, "history", interrupted)
        trial()
    assert len(list(store.root().glob("epochs/[!.]*"))) == 1
    resumed = trial()
    assert "resuming after epoch 2 of 3" in capsys.readouterr().out
    for table in ("predictions", "epochs", "history", "mechanism"):
        pd.testing.assert_frame_equal(resumed[table], whole[table], check_exact=True)
    assert not list(store.root().glob("epochs/[!.]*"))
