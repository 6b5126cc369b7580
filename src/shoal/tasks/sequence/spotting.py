"""Cuts a stream of observations into the pieces that a model is asked about, in constant memory."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.sequences import Clip
from shoal.data.spans import Windows
from shoal.errors import BadFile
from shoal.tasks.sequence.motion import Points, Rest, distance, glance_stride

Observation = NDArray[Any]

PAUSE = 0.25  # seconds of rest that end a movement, once the body is back where it began
HOLD = 0.65  # and where it is not, since a sign may be held
BACK = 0.4  # of the furthest that it has been from there
LEAD = 2  # glances before and after a movement that belong to it
JUMP = 3.0  # times the steps on both sides of it, from which a step is a cut, or a new person


class Watcher(ABC):
    """What a kind makes of the frames of one recording, which it is shown in order."""

    @abstractmethod
    def frames(self, source: Any, rate: float | None) -> tuple[float, Iterable[Any]]:
        """The frames a second of a file or an array, and its frames. `rate` is for one that gives none."""

    @abstractmethod
    def observe(self, frame: Any) -> Observation: ...

    @abstractmethod
    def clip(self, observations: Sequence[Observation], rate: float) -> Clip | None:
        """None if nobody is in them."""

    @abstractmethod
    def points(self, observation: Observation) -> tuple[Points, float]:
        """With the length that is 1 in a clip."""

    def stride(self, rate: float) -> int:
        """Of the frames that are observed."""
        return 1

    def resting_speed(self, rest: Rest) -> float:
        return rest.speed

    def observed(self, source: Any, rate: float | None) -> tuple[list[Observation], float]:
        """A whole recording's observations, and how many a second has."""
        rate, frames = self.frames(source, rate)
        stride = self.stride(rate)
        return [self.observe(frame) for number, frame in enumerate(frames) if number % stride == 0], rate / stride

    def clips_of(
        self, observed: tuple[Sequence[Observation], float], windows: Windows, cells: Iterable[int], name: str
    ) -> Iterator[Clip | None]:
        observations, rate = observed
        for cell in cells:
            frames = windows.frames(cell, rate)
            if frames.start >= len(observations) + rate:
                raise BadFile(
                    f"{name}: lasts {len(observations) / rate:.1f} s, and has a span after that. Write seconds"
                )
            last = min(frames.stop, len(observations))
            yield self.clip(observations[max(0, last - len(frames)) : last], rate)


class Piece(NamedTuple):
    start: float
    end: float
    observations: Sequence[Observation]
    goes_on: bool  # whether the next piece may be more of the same


class Sliding:
    """For a model that was trained on spans: the window of every cell."""

    def __init__(self, windows: Windows, rate: float) -> None:
        self.windows, self.rate = windows, rate
        self.recent: deque[Observation] = deque(maxlen=len(windows.frames(0, rate)))
        self.count = self.cell = 0

    def push(self, observation: Observation) -> list[Piece]:
        self.recent.append(observation)
        self.count += 1
        pieces = []
        while self.windows.frames(self.cell, self.rate).stop <= self.count:
            pieces.append(self._next())
        return pieces

    def close(self) -> list[Piece]:
        return [self._next() for _ in self.windows.cells(self.cell * self.windows.hop, self.count / self.rate)]

    def _next(self) -> Piece:
        self.cell += 1
        end = min(self.cell * self.windows.hop, self.count / self.rate)
        return Piece((self.cell - 1) * self.windows.hop, end, list(self.recent), True)


class Gated:
    """For a model that was trained on single clips: each movement between two rests."""

    def __init__(self, watcher: Watcher, rest: Rest, rate: float) -> None:
        self.watcher, self.rate, self.stride = watcher, rate, glance_stride(rate)
        self.least_step = watcher.resting_speed(rest) * self.stride / rate
        self.longest = max(2 * LEAD + 4, ceil(rest.longest * rate / self.stride))
        self.shortest = rest.shortest
        kept = self.longest + 2 * LEAD + ceil(HOLD * rate / self.stride) + 4
        self.recent: deque[Observation] = deque(maxlen=kept * self.stride)
        self.poses: deque[Points] = deque(maxlen=kept)
        self.steps: deque[float] = deque([0.0] * kept, maxlen=kept)  # to each glance from the one before
        self.count, self.glance = 0, -1
        self.first: int | None = None  # the glance at which the present movement began
        self.onset = self.last = 0  # at which it first and last moved
        self.floor = 0  # before which all has been given out
        self.origin, self.furthest = np.zeros(0), 0.0

    def push(self, observation: Observation) -> list[Piece]:
        self.recent.append(observation)
        self.count += 1
        if (self.count - 1) % self.stride:
            return []
        pose, size = self.watcher.points(observation)
        self.glance += 1
        self.steps.append(float(distance(pose - self.poses[-1])) / size if self.poses and size > 0 else 0.0)
        self.poses.append(pose)
        moving = [self.glance - back for back in (2, 1, 0) if self.steps[-1 - back] > self.least_step]
        *_, second, largest = sorted(self.steps[-back] for back in (1, 2, 3))
        # One step alone is a slip of the tracker, and after a jump it takes a small one to settle.
        if len(moving) > (2 if self.first is None and largest > JUMP * second else 1):
            if self.first is None:
                self.first = self._widened(moving[1] - 1, -1)
                self.origin, self.furthest = self.poses[self.first - self.glance - 1], 0.0
                self.onset = moving[0]
            self.last = moving[-1]
        if self.first is None:
            return []
        away = float(distance(pose - self.origin))
        self.furthest = max(self.furthest, away)
        is_back = away <= BACK * self.furthest
        if (self.glance - self.last) * self.stride / self.rate >= (PAUSE if is_back else HOLD):
            return self.close()
        return [self._piece(self.glance, goes_on=True)] if self.glance - self.first >= self.longest else []

    def close(self) -> list[Piece]:
        if self.first is None or (self.last - self.onset + 1) * self.stride / self.rate < self.shortest:
            self.first = None
            return []
        return [self._piece(max(self.first, self._widened(self.last - 1, 1)), goes_on=False)]

    def _widened(self, glance: int, way: int) -> int:
        """By the step that showed the motion and a few more, but not across a jump."""
        for _ in range(LEAD + 1):
            crossed = glance + max(way, 0) - self.glance - 1  # the place of that step among the recent ones
            if not self.floor <= glance + way <= self.glance:
                break
            beside = max(self.steps[crossed - 1], self.steps[crossed + 1] if crossed < -1 else 0.0, self.least_step)
            if self.steps[crossed] > JUMP * beside:
                break
            glance += way
        return max(glance, self.floor)

    def _piece(self, last: int, goes_on: bool) -> Piece:
        assert self.first is not None
        start, stop = self.first * self.stride, last * self.stride + 1
        oldest = self.count - len(self.recent)
        self.first, self.floor = last if goes_on else None, last
        observations = list(self.recent)[max(0, start - oldest) : stop - oldest]
        return Piece(start / self.rate, (stop - 1) / self.rate, observations, goes_on)
