"""Frame rates: a recording's own, from its times and frame numbers, and those that a model was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.data.sequences import USUAL_RATE
from shoal.data.skeleton.recording import Frames, Numbers, Recording, check_size
from shoal.errors import BadFile, ShoalError, listing

SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "microseconds"], 1e-6),
    "ns": 1e-9,
}
STEPS = (0.0015, 0.25)  # seconds between frames; under a thousandfold, so that at most one unit fits
GAP = 1.6  # usual steps; times rounded to milliseconds may step by 2 and then by 3
DRIFT = 2.0  # frames by which even spacing may differ from the file's times
ALIKE = 0.1  # two rates within this share of each other are taken for one


def are_alike(rate: float, other: float) -> bool:
    return abs(rate / other - 1) <= ALIKE


def in_seconds(times: Numbers, unit: str) -> Numbers | None:
    """Without a unit, it is the one that gives a rate which cameras have. None if the times merely count."""
    if unit:
        return times * SECONDS_IN[unit] if unit in SECONDS_IN else None
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    step = np.median(steps) if len(steps) else 1.0
    if step < 1:
        return times
    return next((times * scale for scale in (1e-3, 1e-6, 1e-9) if STEPS[0] <= step * scale <= STEPS[1]), None)


def evenly_spaced(recording: Recording) -> Recording:
    """Frames that the file skips become frames in which nobody is seen."""
    numbers, seconds = recording.frame_numbers, recording.seconds
    if (numbers is None and seconds is None) or len(recording.values) < 2:
        return recording
    ticks, stride = _ticks_of_numbers(numbers)
    if ticks is None:
        ticks = _ticks_of_times(seconds, len(recording.values))
    measured = _measured_rate(ticks, seconds)
    if recording.rate:
        rate: float | None = _agreed_rate(recording.rate, stride, measured)
    else:
        rate = measured
        if measured and seconds is not None and np.isfinite(seconds).all():
            exact = (seconds - seconds.min()) * measured
            ticks = exact.round() if np.abs(exact - ticks).max() > DRIFT else ticks
    check_size(int(ticks.max()) + 1, recording.values.shape[1])
    values = np.full((int(ticks.max()) + 1, *recording.values.shape[1:]), np.nan)
    values[ticks.astype(np.intp)] = recording.values
    return replace(recording, values=values, rate=rate, frame_numbers=None, seconds=None)


def resampled(positions: Frames, rate: float, wanted: float) -> Frames:
    """From the first frame to the last, linearly."""
    if abs(rate / wanted - 1) <= 0.01:
        return positions
    last = len(positions) - 1
    count = round(last * wanted / rate) + 1
    check_size(count, positions.shape[1])
    times = np.linspace(0, last, count)
    before = times.astype(np.intp)
    share = (times - before)[:, None, None]
    return np.asarray((1 - share) * positions[before] + share * positions[np.minimum(before + 1, last)])


def _ticks_of_numbers(numbers: Numbers | None) -> tuple[Numbers | None, int]:
    """Each frame's place from 0, and the step that all the numbers share."""
    if numbers is None or not (np.abs(numbers) < 2**53).all() or (numbers % 1).any() or not np.ptp(numbers):
        return None, 1
    distinct, counts = np.unique(numbers, return_counts=True)
    if counts.max() > 1:
        raise ShoalError(f"frame {distinct[counts.argmax()]:.0f} occurs twice. Keep one person and one take in it")
    stride = int(np.gcd.reduce(np.diff(distinct).astype(np.int64)))
    return (numbers - distinct[0]) / stride, stride


def _ticks_of_times(seconds: Numbers | None, count: int) -> Numbers:
    ticks = np.arange(count, dtype=np.float64)
    if seconds is None or not np.isfinite(seconds).all():
        return ticks
    if (np.diff(seconds) < 0).any() and len(np.unique(seconds)) < count:
        raise ShoalError("its times start again. Keep one person and one take in it")
    order = seconds.argsort(kind="stable")
    steps = np.diff(seconds[order])
    if (usual := np.median(steps)) > 0:
        is_gap = steps > GAP * usual
        ticks[1:] = np.where(is_gap, (steps / steps[~is_gap].mean()).round(), 1).cumsum()
    return ticks[order.argsort()]


def _measured_rate(ticks: Numbers, seconds: Numbers | None) -> float | None:
    """From a line through all the times, since each may be rounded."""
    if seconds is None or (known := np.isfinite(seconds)).sum() < 2 or not np.ptp(seconds[known]):
        return None
    frames, times = ticks[known] - ticks[known].mean(), seconds[known] - seconds[known].mean()
    rate = float(frames @ frames / (frames @ times))
    if not 0 < rate < np.inf:
        raise ShoalError("its times do not rise with its frame numbers. Correct one of the two columns")
    return float(round(rate)) if abs(round(rate) / rate - 1) < 4e-4 else float(f"{rate:.4g}")


def _agreed_rate(declared: float, stride: int, measured: float | None) -> float:
    """A file that keeps every second frame may give the camera's rate, or its own."""
    for rate in (declared / stride, declared):
        if measured is None or are_alike(measured, rate):
            return rate
    raise ShoalError(f"it declares {declared:g} frames a second, and its times give {measured:g}. Correct one of them")


@dataclass(frozen=True)
class Rates:
    usual: float
    declared: Sequence[float] = ()  # the lowest and the highest that the files gave
    undeclared: float | None = None  # of the files that gave none, if there were any
    assumed: bool = False  # neither a file nor --rate gave one

    @classmethod
    def saved_in(cls, spec: Mapping[str, Any]) -> Rates:
        return cls(spec["rate"], **spec["rates"])

    @classmethod
    def of_files(cls, rates: Sequence[float], silent: Sequence[str], given: float | None) -> Rates:
        """From the rates that some files declare, and the names of the files that declare none."""
        if not rates:
            return cls(given or USUAL_RATE, (), given or USUAL_RATE, assumed=not given)
        usual, declared = float(np.median(rates)), (min(rates), max(rates))
        if silent and not given and not _are_usual(declared):
            raise ShoalError(
                f"{len(silent)} recording(s) give no frame rate, such as {listing(silent, 3)}, and the others have "
                f"{span(declared)} frames a second. Give the missing rate with --rate."
            )
        return cls(usual, declared, (given or usual) if silent else None)

    def spec(self) -> dict[str, Any]:
        rest = {"declared": list(self.declared), "undeclared": self.undeclared, "assumed": self.assumed}
        return {"rate": self.usual, "rates": rest}

    def taken_for(self, recording: Recording, name: str, given: float | None, is_array: bool = False) -> float:
        """An array is taken at the training rate, as the exported graph's input is."""
        if recording.rate:
            return self._comparable(recording.rate, name, given)
        if rate := given or self.undeclared:
            return rate
        if len(recording.values) == 1 or _are_usual(self.declared) or (is_array and are_alike(*self.declared)):
            return self.usual
        raise BadFile(
            f"{name}: gives no frame rate, and the model was trained on {span(self.declared)} frames a second. "
            "Give its rate with --rate."
        )

    def _comparable(self, rate: float, name: str, given: float | None) -> float:
        """A model whose rate was assumed knows speeds only by the frame, so it needs its own files' true rate."""
        if self.assumed and given:
            return rate * self.usual / given
        if self.assumed and not are_alike(rate, self.usual):
            raise BadFile(
                f"{name}: has {rate:g} frames a second, and the model's training files gave no rate. "
                "Give theirs with --rate."
            )
        return rate


def span(rates: Sequence[float]) -> str:
    return f"{min(rates):g}" if min(rates) == max(rates) else f"{min(rates):g} to {max(rates):g}"


def _are_usual(rates: Sequence[float]) -> bool:
    return all(are_alike(rate, USUAL_RATE) for rate in rates)
