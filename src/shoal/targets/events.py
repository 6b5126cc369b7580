"""Scores spans in time as events: each true one is found, or missed, as a whole."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

from shoal.data.spans import Labelling
from shoal.targets.figures import Figure, Spans

OVERLAP = 0.5  # the IoU in time from which a span has found a true one of its label
DRAWN, MOST_DRAWN = 3, 60  # recordings, and true spans of each

Timelines = Mapping[str, tuple[Sequence[Labelling], Sequence[Labelling]]]  # by recording: the truth, and the answer


def hits(truth: Sequence[Labelling], found: Sequence[Labelling]) -> int:
    """Neither's spans overlap one another, so none can share more than half its time with two."""
    starts, matched = [span.start for span in truth], set()
    for start, end, label in found:
        last = bisect_left(starts, (start + end) / 2 + 1e-9) - 1  # a match must hold the middle
        true = truth[max(last, 0)]
        shared = min(end, true.end) - max(start, true.start)
        if label == true.label and shared >= OVERLAP * (max(end, true.end) - min(start, true.start)):
            matched.add(true)
    return len(matched)


def event_scores(timelines: Timelines) -> dict[str, Any]:
    """Over the time from each recording's first span to its last. Every span that finds none is a false alarm."""
    right = sum(hits(truth, found) for truth, found in timelines.values())
    true, given = (sum(len(sides[side]) for sides in timelines.values()) for side in (0, 1))
    minutes = sum(truth[-1].end - truth[0].start for truth, _ in timelines.values()) / 60
    return {
        "event_f1": 2 * right / (true + given),
        "precision": right / given if given else None,
        "recall": right / true,
        "false_alarms_a_minute": (given - right) / minutes,
        "overlap": OVERLAP,
        "events": true,
    }


def timeline_figures(timelines: Timelines) -> list[Figure]:
    figures: list[Figure] = []
    for name, (truth, found) in list(timelines.items())[:: max(1, ceil(len(timelines) / DRAWN))]:
        shown = truth[:MOST_DRAWN]
        rows = {"truth": shown, "prediction": [span for span in found if span.start < shown[-1].end]}
        figures.append(Spans("Along the time", f"{name}. Where a row is blank, nothing happens.", rows))
    return figures
