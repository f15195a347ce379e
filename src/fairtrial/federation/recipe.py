"""What real sites agree on beforehand."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, model_validator

from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.tables.bins import bin_names
from fairtrial.tables.names import bin_in_words, fold
from fairtrial.text.settings import Encoder, Planted, Reporter


class Recipe(Preparation):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    classes: Annotated[list[str], Field(min_length=2)]  # of two, the last is positive
    seed: NonNegativeInt = 0
    settings: FedMme = FedMme()
    reporter: Reporter | None = None
    encoder: Encoder | None = None
    attribute: str | None = None  # a column of each site's manifest, by whose groups `moments` is balanced
    groups: list[str] = Field(default=[])  # that it may hold; by default those that a site has
    bins: list[float] = Field(default=[])  # where it is a number

    def binned_groups(self) -> list[str]:
        return list(map(bin_in_words, bin_names(sorted(set(self.bins))))) if self.bins else []

    @model_validator(mode="before")
    @classmethod
    def _attribute_reaches_the_settings(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and values.get("attribute") and isinstance(values.get("settings", {}), dict)):
            return values
        if (settings := values.get("settings", {})).get("attribute", values["attribute"]) != values["attribute"]:
            raise ValueError("`attribute` and `settings.attribute` differ")
        return values | {"settings": settings | {"attribute": values["attribute"]}}

    @model_validator(mode="before")
    @classmethod
    def _trust_is_the_sites(cls, values: Any) -> Any:
        if isinstance(values, dict) and "trusted" in values:
            raise ValueError("a recipe comes from the receiver, so it cannot say `trusted`: each site passes --trusted")
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        settings = self.settings
        for what, names in (("class", self.classes), ("group", self.groups)):
            if len(set(map(fold, names))) < len(names):
                raise ValueError(f"a {what} is listed twice")
        if settings.side.from_text != bool(self.reporter and self.encoder):
            raise ValueError("`reporter`, `encoder` and `settings.side.kind: reports` go together")
        if (self.groups or self.bins) and (not settings.attribute or (self.groups and self.bins)):
            raise ValueError("`groups` or `bins`, but not both, go with an `attribute`")
        if isinstance(self.reporter, Planted) or settings.class_weights == "pooled":
            raise ValueError("planted notes and pooled class weights read labels that only a trial has")
        if settings.method == "moments":
            if settings.moments.shuffle_groups or settings.side.kind not in ("none", "reports"):
                raise ValueError("shuffled groups, and side inputs other than reports, are controls for a trial")
        elif settings.method != "vote" or settings.attribute or settings.train.select != "last":
            raise ValueError(
                "a site trains one model on all its rows: leave out method, attribute and train.select, "
                "or set `method: moments`"
            )
        return self
