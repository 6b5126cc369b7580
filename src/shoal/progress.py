"""Telling the user how a job is going: a live line on a terminal, plain lines elsewhere."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

PLAIN_INTERVAL = 10.0


class Progress:
    """Says nothing. It is the base of the displays, and what `quiet=True` uses."""

    def __init__(self) -> None:
        self.phase = ""
        self.detail = ""
        self.seconds_left: Callable[[], float] | None = None
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._since = monotonic()

    def say(self, text: str) -> None:
        """Something that the user should know and that stays on the screen."""

    def show(self, phase: str, detail: str = "") -> None:
        """What is happening now."""
        self.spent()
        self.phase, self.detail = phase, detail

    def spent(self) -> dict[str, float]:
        """The seconds in each phase so far. What stands before a comma, such as a fold, does not make another phase."""
        since, self._since = self._since, monotonic()
        if self.phase:
            self._spent[self.phase.rpartition(", ")[2]] += self._since - since
        return dict(self._spent)

    def line(self) -> str:
        left = f"{clock_face(max(0.0, self.seconds_left()))} left" if self.seconds_left else ""
        return " | ".join(part for part in (left, self.phase, self.detail) if part)


class _Printed(Progress):
    def __init__(self, write: Callable[[str], None], repeats: bool) -> None:
        super().__init__()
        self._write = write
        self._repeats = repeats
        self._written = monotonic()

    def say(self, text: str) -> None:
        self._write(printable(text))

    def show(self, phase: str, detail: str = "") -> None:
        due = phase != self.phase or monotonic() - self._written > PLAIN_INTERVAL
        super().show(phase, detail)
        if due and self._repeats:
            self._written = monotonic()
            self.say(self.line())


@contextmanager
def display(quiet: bool = False) -> Iterator[Progress]:
    if quiet:
        yield Progress()
    elif not sys.stdout.isatty():
        yield _Printed(lambda text: print(text, flush=True), repeats=True)
    else:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        console = Console(markup=False, highlight=False, emoji=False)
        progress = _Printed(console.print, repeats=False)
        spinner = Spinner("dots")

        def render() -> Spinner:
            spinner.update(text=Text(printable(progress.line())))
            return spinner

        with Live(console=console, get_renderable=render, transient=True, refresh_per_second=4):
            yield progress


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def figure(value: float | None) -> str:
    """A score or a count. A small error keeps three digits."""
    if value is None or isinstance(value, int):
        return "-" if value is None else f"{value:,}"
    return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:,.3f}" if abs(value) < 1000 else f"{value:,.0f}"


def clock_face(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
