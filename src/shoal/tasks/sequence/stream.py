"""Finds what happens when, a frame at a time. A file's timeline is its frames through the same stream."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.sequences import Clip
from shoal.data.spans import NOTHING, Windows
from shoal.targets.classes import Classifier
from shoal.tasks.sequence.motion import Rest
from shoal.tasks.sequence.spotting import Gated, Piece, Sliding, Watcher

AT_ONCE = 32  # pieces of a file

Shares = NDArray[np.float32]


class Span(NamedTuple):
    """In seconds from the first frame."""

    start: float
    end: float
    prediction: str
    probability: float


@dataclass
class _Open:
    start: float
    end: float
    number: int
    total: float  # of the pieces' probabilities
    pieces: int = 1


class Stream:
    """`push` takes a frame, and returns the spans that have just ended. `close` returns the last.

    `on_piece` is told each piece's middle and its probabilities.
    """

    def __init__(
        self,
        watcher: Watcher,
        rate: float,
        cutting: Windows | Rest,
        classify: Callable[[Sequence[Clip | None]], Shares],
        classifier: Classifier,
    ) -> None:
        self._watcher, self._classify, self._classifier = watcher, classify, classifier
        self._stride = watcher.stride(rate)
        self._rate, self._frames = rate / self._stride, 0
        self._spotter = (
            Sliding(cutting, self._rate) if isinstance(cutting, Windows) else Gated(watcher, cutting, self._rate)
        )
        self._window: deque[tuple[Piece, Shares]] = deque(maxlen=3)
        self._open: _Open | None = None
        self.on_piece: Callable[[float, Shares], object] = lambda *_: None

    def push(self, frame: Any) -> list[Span]:
        return self._judged(self._pieces(frame))

    def close(self) -> list[Span]:
        spans = self._judged(self._spotter.close())
        if self._window:
            spans += self._joined(self._window[-1][0], np.mean([shares for _, shares in self._window][-2:], axis=0))
            self._window.clear()
        return spans + self._ended()

    def through(self, frames: Iterable[Any]) -> Iterator[Span]:
        """As `push` for each and then `close`, but faster, since the pieces are classified in batches."""
        pieces: list[Piece] = []
        for frame in frames:
            pieces += self._pieces(frame)
            if len(pieces) >= AT_ONCE:
                yield from self._judged(pieces)
                pieces = []
        yield from self._judged(pieces)
        yield from self.close()

    def _pieces(self, frame: Any) -> list[Piece]:
        self._frames += 1
        return [] if (self._frames - 1) % self._stride else self._spotter.push(self._watcher.observe(frame))

    def _judged(self, pieces: Sequence[Piece]) -> list[Span]:
        """A window's probabilities are averaged with its neighbours', so it waits for the next."""
        if not pieces:
            return []
        spans = []
        clips = [self._watcher.clip(piece.observations, self._rate) for piece in pieces]
        for piece, shares in zip(pieces, self._classify(clips), strict=True):
            if isinstance(self._spotter, Gated):
                spans += self._joined(piece, shares)
                continue
            self._window.append((piece._replace(observations=()), shares))
            if len(self._window) > 1:
                spans += self._joined(self._window[-2][0], np.mean([own for _, own in self._window], axis=0))
        return spans

    def _joined(self, piece: Piece, shares: Shares) -> list[Span]:
        shares = shares / (shares.sum() or 1)
        self.on_piece((piece.start + piece.end) / 2, shares)
        number, spans = self._classifier.answer(shares[None]), []
        if self._open and self._open.number == number:
            self._open.end, self._open.pieces = piece.end, self._open.pieces + 1
            self._open.total += float(shares[number])
        else:
            spans = self._ended()
            is_nothing = number < 0 or (
                isinstance(self._spotter, Sliding) and self._classifier.classes[number] == NOTHING
            )
            self._open = None if is_nothing else _Open(piece.start, piece.end, number, float(shares[number]))
        return spans if piece.goes_on else spans + self._ended()

    def _ended(self) -> list[Span]:
        span, self._open = self._open, None
        if span is None or span.end <= span.start:
            return []
        label = self._classifier.classes[span.number]
        return [Span(round(span.start, 3), round(span.end, 3), label, round(span.total / span.pieces, 4))]
