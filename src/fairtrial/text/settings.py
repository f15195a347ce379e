"""Settings of reports and their vectors: the `text.<cohort>` section of the params."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field, PositiveInt

from fairtrial.config.settings import Name, Precision, Settings, Unit
from fairtrial.models.weights import Weights


class Generated(Settings):
    """Greedy decoding of one user message. `{classes}` in the prompt becomes the list of all classes."""

    prompt: Annotated[str, Field(min_length=1)]
    max_new_tokens: PositiveInt = 256

    def prompt_for(self, classes: list[str]) -> str:
        return self.prompt.replace("{classes}", ", ".join(classes))


class Local(Generated):
    engine: Literal["transformers"]
    weights: Weights
    tile: PositiveInt | None = None  # SmolVLM: one tile of this side in place of 17 large ones
    precision: Precision = "float32"
    batch_size: PositiveInt = 8


class Served(Generated):
    """An OpenAI-compatible server, whose address and key come from the environment."""

    engine: Literal["server"]
    model: str
    revision: str | None = None

    @property
    def served_name(self) -> str:
        """A server cannot be asked for its revision, so that is a part of the name: a server of another one refuses."""
        return f"{self.model}@{self.revision}" if self.revision else self.model


class Supplied(Settings):
    """The cohort's own notes."""

    engine: Literal["notes"]


class Planted(Settings):
    """Notes made from the labels, those of test cases too. They can only serve a positive control."""

    engine: Literal["planted"]
    signal: Unit  # the share of notes that name the true class; the others name one at random


Reporter = Annotated[Local | Served | Supplied | Planted, Field(discriminator="engine")]
Reporters = Annotated[dict[Name, Reporter], Field(min_length=1)]


class Encoder(Settings):
    weights: Weights
    pooling: Literal["cls", "mean"] = "cls"
    max_tokens: PositiveInt = 512
    precision: Precision = "float32"


Model = TypeVar("Model", bound=Settings)


def resolved(settings: Model) -> Model:
    """A reporter or encoder with its weights at a commit, so that its key does not outlive a change of `main`."""
    weights = getattr(settings, "weights", None)
    return settings.model_copy(update={"weights": weights.resolved()}) if weights else settings


class Text(Settings):
    reporters: Reporters
    encoder: Encoder
