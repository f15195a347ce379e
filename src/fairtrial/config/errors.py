"""Errors that a user can fix, and how a command reports them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """Bad input or a missing resource. The message names the cause and, where there is one, the fix."""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(problems: Sequence[str], most: int = 200) -> str:
    """One problem a line. Of very many, the middle goes: the last line is often the fix."""
    if len(problems) > most:
        problems = [*problems[: most - 1], f"... and {len(problems) - most:,} more", problems[-1]]
    return "\n".join(problems)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Turn a user's mistake, or a file system's refusal, into a message and exit status 2."""
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def joined(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
