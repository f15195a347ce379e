"""A trial's predictions on external cohorts, as further conditions of its judging."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from fairtrial.evaluation.inputs.per_subject import RULE
from fairtrial.evaluation.inputs.predictions import ROLES, Condition, load
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.tables.names import column_name

COHORT = "external_cohort"


def external_conditions(
    internal: pd.DataFrame, external: pd.DataFrame, settings: JudgeSettings, *, ordered: bool = False
) -> Iterator[tuple[Condition, JudgeSettings]]:
    """Each with the settings that apply to it. Thresholds are fitted on the internal validation rows, as they were."""
    for name, rows in external.groupby(COHORT, sort=False):
        rows = rows.drop(columns=COHORT).dropna(axis=1, how="all")  # another cohort's attributes
        rows = rows.assign(**{column: f"{name}/" + rows[column] for column in ("case", "subject")})
        own = settings.on_cohort(str(name), [column for column in rows if column not in ROLES])
        if own.cluster and rows[column_name(own.cluster)].nunique() < 2:  # its results are about that one site
            own = own.model_copy(update={"cluster": None})
        if settings.posthoc or settings.per_subject:
            val = internal[(internal["split"] == "val") & internal["arm"].isin(rows["arm"])]
            rows = pd.concat([rows, val[val.columns.intersection([*rows.columns, RULE])]], ignore_index=True)
        if "fold" in internal and "fold" in rows:  # each fold's model scored every case, as a seed's does
            rows = rows.assign(seed=rows["seed"].astype(str) + " fold " + rows["fold"].astype(str))
        for condition in load(rows, own, name=f"the predictions on {name}", ordered=ordered).conditions:
            yield replace(condition, cohort=str(name)), own
