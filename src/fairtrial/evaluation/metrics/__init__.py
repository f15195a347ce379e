"""Every metric: its words, its formula, its direction, and what its resampling must allow for.

A new metric is one more entry of `of_groups` or `of_attributes`. The settings import this package, so the formulas use
their arrays' own methods and no numerical library. They work on all D draws at once; a ratio of nothing is NaN.
"""

from fairtrial.evaluation.metrics import of_attributes, of_groups
from fairtrial.evaluation.metrics.kinds import Metric

GROUP_METRICS = {metric.key: metric for metric in of_groups.ENTRIES}
ATTRIBUTE_METRICS = {metric.key: metric for metric in of_attributes.ENTRIES}
METRICS: dict[str, Metric] = {**GROUP_METRICS, **ATTRIBUTE_METRICS}
