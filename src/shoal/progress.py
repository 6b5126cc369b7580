"""Telling the user how a job is going: a live line on a terminal, plain lines elsewhere."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from shoal import clock
from shoal.errors import ShoalError

PLAIN_INTERVAL = 10.0
TELLING = 1.5  # seconds of a step, after which its pace is believed


class Progress:
    """Says nothing. It is the base of the displays, and what `quiet=True` uses."""

    def __init__(self) -> None:
        self.phase = ""
        self.detail = ""
        self.seconds_left: Callable[[], float] | None = None
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._since = clock.now()

    def say(self, text: str) -> None:
        """Something that the user should know and that stays on the screen."""

    def show(self, phase: str, detail: str = "") -> None:
        """What is happening now."""
        self.spent()
        self.phase, self.detail = phase, detail

    def paced[Item](self, results: Iterable[Item], total: int, what: str, passes: float = 1.0) -> Iterator[Item]:
        """Counts off files as they are read, and stops as soon as their pace shows that the budget can't hold them.

        `passes` is how many times as long as this step the reading that is still to come takes, this step included.
        """
        started = clock.now()
        for done, result in enumerate(results, start=1):
            self.show("reading", f"{done} of {total} {what}")
            spent = clock.now() - started
            needed = passes * spent * total / done
            if self.seconds_left and spent > TELLING and done > 8 and needed - spent > self.seconds_left():
                raise self.too_little_time(f"Reading the {total:,} {what}", needed)
            yield result

    def too_little_time(self, what: str, needed: float) -> ShoalError:
        left = format_duration(max(0.0, self.seconds_left())) if self.seconds_left else "no time"
        return ShoalError(
            f"{what} takes about {format_duration(needed)} here, and {left} is left. "
            f"Run the same command with a longer --time, such as --time {int(3 * needed / 60) + 2}m."
        )

    def spent(self) -> dict[str, float]:
        """The seconds in each phase so far. What stands before a comma, such as a fold, does not make another phase."""
        since, self._since = self._since, clock.now()
        if self.phase:
            self._spent[self.phase.rpartition(", ")[2]] += self._since - since
        return dict(self._spent)

    def line(self) -> str:
        left = f"{format_duration(max(0.0, self.seconds_left()))} left" if self.seconds_left else ""
        return " | ".join(part for part in (left, self.phase, self.detail) if part)


class _Printed(Progress):
    def __init__(self, write: Callable[[str], None], repeats: bool) -> None:
        super().__init__()
        self._write = write
        self._repeats = repeats
        self._written = clock.now()

    def say(self, text: str) -> None:
        try:
            self._write(printable(text))
        except OSError:  # nobody is listening any more, which is no reason to stop the work
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), sys.stdout.fileno())

    def show(self, phase: str, detail: str = "") -> None:
        due = phase != self.phase or clock.now() - self._written > PLAIN_INTERVAL
        super().show(phase, detail)
        if due and self._repeats:
            self._written = clock.now()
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


def format_number(value: float | None) -> str:
    """A score or a count. A small error keeps three digits."""
    if value is None or isinstance(value, int):
        return "-" if value is None else f"{value:,}"
    return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:,.3f}" if abs(value) < 1000 else f"{value:,.0f}"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
