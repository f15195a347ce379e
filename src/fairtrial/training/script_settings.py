"""An arm that is a user's own command."""

from fairtrial.config.settings import Settings


class Script(Settings):
    command: str
