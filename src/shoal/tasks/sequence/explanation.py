"""Which joints or channels a model relies on, and when in the recording."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.sequences import Clip
from shoal.targets.figures import Timeline

if TYPE_CHECKING:
    from shoal.tasks.sequence.model import TimedModel

NAMED, TIMED = 6, 4  # parts
PHASES = ("first fifth", "second fifth", "middle fifth", "fourth fifth", "last fifth")


class Influence(NamedTuple):
    shares: NDArray[np.float64]  # of each part
    lines: list[str]
    caption: str
    timeline: Timeline


def influence_of(model: TimedModel, clips: Sequence[Clip], inputs: NDArray[np.float32], called: str) -> Influence:
    count = len(model.parts)

    def moves(blanked: NDArray[Any]) -> NDArray[np.float64]:
        each = [model.falls(clip, own, blanked) for clip, own in zip(clips, inputs, strict=True)]
        return np.asarray(np.abs(each).mean(axis=0), dtype=np.float64)

    by_part = moves(np.eye(count)[:, None, :])
    shares, ranked = by_part / (by_part.sum() or 1.0), np.argsort(-by_part, kind="stable")
    rows = np.vstack([np.ones(count), np.eye(count)[ranked[:TIMED]]])
    by_phase = moves((np.eye(len(PHASES))[:, :, None] * rows[:, None, None]).reshape(-1, len(PHASES), count))
    by_phase = by_phase.reshape(len(rows), -1)
    by_phase /= np.maximum(by_phase.sum(axis=1, keepdims=True), 1e-12)
    names = [name.replace("_", " ") for name in model.parts]
    named = ", ".join(f"{names[part]} {shares[part]:.0%}" for part in ranked[:NAMED])
    phase, over = int(by_phase[0].argmax()), f"over {len(clips)} recordings"
    lines = [
        f"The {called}s that move the answers most: {named} (an even share is {1 / count:.0%})",
        f"The {PHASES[phase]} of a recording moves them most: {by_phase[0, phase]:.0%} (an even share is 20%)",
    ]
    when = f"Each row shares out how far the answers move when it is blanked for a fifth of the time, {over}."
    labels = [f"all {called}s", *(names[part] for part in ranked[:TIMED])]
    caption = f"Each {called}'s share of how far the answers move when one {called} is blanked, {over}."
    return Influence(shares, lines, caption, Timeline("When in the recording", when, labels, by_phase.tolist()))
