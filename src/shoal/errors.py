"""The errors that Shoal raises for something the user can fix."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches


class ShoalError(ValueError):
    """Bad input. The message names the file, the value and the fix."""


class BadFile(ShoalError):
    """One file is at fault; `--skip-bad` can go on without it."""


def or_problem[Item, Answer](read: Callable[[Item], Answer]) -> Callable[[Item], Answer | BadFile]:
    """`read`, but it returns a file's fault, so that all faults can be named in one message."""

    def attempt(item: Item) -> Answer | BadFile:
        try:
            return read(item)
        except BadFile as problem:
            return problem.with_traceback(None)

    return attempt


def unknown(what: str, given: object, known: Iterable[str]) -> ShoalError:
    """The error for a name that is not among the `known` ones."""
    names = list(known)
    lowered = {name.lower(): name for name in names}
    near = [lowered[name] for name in get_close_matches(str(given).lower(), lowered, n=3)]
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    return ShoalError(f"Unknown {what} {given!r}.{hint} Choose from: {listing(names, 40)}.")


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
