"""The settings of a classifier from summed moments. No numerical library is imported here."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fairtrial.config.settings import Settings

MOST_FEATURES = 8192  # X'X then takes 0.5 GB


class Moments(Settings):
    head: Literal["discriminant", "ridge"] = "discriminant"  # ridge is Fed3R's, as a control
    balance: Literal["none", "class", "cell"] | None = None  # by default `cell` if there is an attribute
    shrinkage: Annotated[float, Field(gt=0, le=1)] | None = None  # by default chosen from the totals
    calibrate: bool = True  # a discriminant's scores, from the totals. It changes no call
    random_features: Annotated[int, Field(ge=0, le=MOST_FEATURES)] = 0  # so many of max(0, xR) take the place of x
    shuffle_groups: bool = False  # a control: groups of the same sizes that mean nothing

    def balanced_by(self, *, has_attribute: bool) -> str:
        return self.balance or ("cell" if has_attribute and self.head == "discriminant" else "none")

    @property
    def needs_groups(self) -> bool:
        return self.balance == "cell" or self.shuffle_groups

    @model_validator(mode="after")
    def _ridge_is_plain(self) -> Self:
        if self.head == "ridge" and (self.balance in ("class", "cell") or self.shuffle_groups):
            raise ValueError("`head: ridge` is not balanced")
        return self
