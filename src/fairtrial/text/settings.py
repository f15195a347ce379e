"""Settings of reports and their vectors: the `text.<cohort>` section of the params."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fairtrial.settings import Name, Settings, written_as
from fairtrial.weights import Weights


class Generated(Settings):
    """Greedy decoding of one user message. `{classes}` in the prompt becomes the list of all classes."""

    prompt: Annotated[str, Field(min_length=1)]
    max_new_tokens: PositiveInt = 256


class Local(Generated):
    engine: Literal["transformers"]
    weights: Weights
    tile: PositiveInt | None = None  # SmolVLM: one tile of this side in place of 17 large ones
    dtype: Literal["float32", "bfloat16"] = "float32"
    batch: Annotated[PositiveInt, written_as("batch_size")] = 8


class Served(Generated):
    """An OpenAI-compatible server, whose address and key come from the environment."""

    engine: Literal["server"]
    model: str


class Supplied(Settings):
    """The cohort's own notes."""

    engine: Literal["notes"]


Reporter = Annotated[Local | Served | Supplied, Field(discriminator="engine")]
Reporters = Annotated[dict[Name, Reporter], Field(min_length=1)]


class Encoder(Settings):
    weights: Weights
    pooling: Literal["cls", "mean"] = "cls"
    max_tokens: PositiveInt = 512


class Text(Settings):
    reporters: Reporters
    encoder: Encoder
