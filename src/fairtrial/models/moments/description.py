"""What a classifier from summed moments tells a report. This is no part of a run's key."""

from typing import TYPE_CHECKING

from fairtrial.config.remarks import marked

if TYPE_CHECKING:
    from fairtrial.models.moments.settings import Moments


def moments_sentences(settings: "Moments", attribute: str | None) -> list[str]:
    balance = settings.balanced_by(has_attribute=attribute is not None)
    head = {"discriminant": "a linear discriminant", "ridge": "a ridge regression"}[settings.head]
    groups = f"{'shuffled ' if settings.shuffle_groups else ''}groups of {marked('attribute', attribute or '')}"
    weights = {"none": "", "class": ", balanced by class", "cell": f", balanced by class and {groups}"}[balance]
    count = settings.random_features
    features = f"{count:,} random projections of the features" if count else "the features"
    chosen = "fixed" if settings.shrinkage else "chosen from the same sums by generalised cross-validation"
    told = [f"The head was {head} from the summed moments of {features}{weights}.", f"Its shrinkage was {chosen}."]
    if settings.calibrate and settings.head == "discriminant":
        told.append("Its logits were calibrated by one factor, which was estimated from those sums.")
    return told
