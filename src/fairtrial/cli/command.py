"""The class of every command."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from fairtrial.config.errors import UserError


class Command(TyperCommand):
    """Refuses an option that takes one value and is given several. The parser would keep the last without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, count in given.items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise UserError(f"{option.opts[0]} is given {count} times, but takes one value")
        return super().parse_args(ctx, args)
