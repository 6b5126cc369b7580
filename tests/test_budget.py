"""The clock, and the early word when a budget can't hold the reading."""

import pytest
from scenes import QUICK

import shoal
from shoal import ShoalError, clock
from shoal.progress import Progress


def test_reading_stops_as_soon_as_its_pace_shows_that_it_will_not_fit(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr(clock, "now", lambda: seconds[0])
    progress = Progress()
    progress.seconds_left = lambda: 60 - seconds[0]

    def read(count):
        for _ in progress.paced(range(count), count, "images"):
            seconds[0] += 0.1

    with pytest.raises(ShoalError, match=r"Reading the 10,000 images takes about 1[56]:\d\d here.*--time \d\dm"):
        read(10_000)
    assert seconds[0] < 2
    read(500)


def test_time_without_a_heartbeat_or_work_is_not_counted(monkeypatch):
    walls, works = iter([0, 1, 31, 61, 91]), iter([0, 0, 0, 30, 30])
    monkeypatch.setattr(clock, "perf_counter", lambda: next(walls))
    monkeypatch.setattr(clock, "process_time", lambda: next(works))
    stopwatch = clock._Stopwatch()
    stopwatch.watchers = 1
    assert [stopwatch.now() for _ in range(3)] == [1, 1, 31]
    stopwatch.watchers = 0
    assert stopwatch.now() == 61


def test_a_counted_run_needs_no_clock(data, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: 0.0)
    assert shoal.fit(data, out=tmp_path / "run", **{**QUICK, "trials": 4}).metrics["trials"] == 4
