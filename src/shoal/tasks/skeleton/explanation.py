"""Which joints a model relies on, and where its attention goes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shoal.data.sequences import Clip
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.recording import Frames
from shoal.targets.figures import BodyMap, Timeline
from shoal.tasks.contract import Explanation
from shoal.tasks.sequence.explanation import influence_of

if TYPE_CHECKING:
    from shoal.tasks.skeleton.model import SkeletonModel

MOST_ROWS = 35  # of the timeline


def explain_joints(model: SkeletonModel, clips: Sequence[Clip], inputs: NDArray[np.float32]) -> Explanation:
    body, joints, found = model.body, list(model.body.joints), influence_of(model, clips, inputs, "joint")
    pose = _clearest([clip.frames for clip in clips], body).round(3).tolist()
    bones, over = [list(bone) for bone in body.bones], f"over {len(clips)} training recordings"
    relied_on = BodyMap(
        "The joints that it relies on",
        found.caption,
        joints,
        pose,
        bones,
        found.shares.tolist(),
        float(found.shares.max()),
    )
    if model.attending is None:
        return Explanation(found.lines, [relied_on, found.timeline])
    attention = np.mean([model.attention(clip) for clip in clips], axis=0).T
    rows = np.sort(np.argsort(-attention.mean(axis=1))[:MOST_ROWS])
    even = f"The network's own weights, from 0 to 1, {over}. Its training keeps them nearly even."
    stretched = f"{even} The colours are stretched, from {attention[rows].min():.3f} to {attention[rows].max():.3f}."
    return Explanation(
        found.lines,
        [
            relied_on,
            found.timeline,
            BodyMap("Attention on the skeleton", even, joints, pose, bones, attention.mean(axis=1).tolist(), 1.0),
            Timeline("Attention over time", stretched, [joints[row] for row in rows], attention[rows].tolist()),
        ],
    )


def _clearest(clips: Sequence[NDArray[np.float32]], body: Body) -> Frames:
    """Of some frames, one in which few joints hide one another, as they all do in a walk that is seen from the side."""
    poses = [_from_the_front(frame.astype(np.float64), body) for clip in clips for frame in clip[:: 1 + len(clip) // 8]]

    def apartness(pose: Frames) -> float:
        gaps = np.sort(np.linalg.norm(pose[:, None] - pose, axis=-1), axis=1)[:, 1] / (np.ptp(pose, axis=0).max() or 1)
        return float(
            np.log(gaps + 0.01).mean() + np.log(np.ptp(pose[:, 0]) / (np.ptp(pose[:, 1]) or 1) + 0.01).clip(max=-1)
        )

    return max(poses, key=apartness)


def _from_the_front(pose: Frames, body: Body) -> Frames:
    """(joints, 2): across the body, and up it."""
    level, heights = np.delete(pose, body.vertical, axis=1), pose[:, body.vertical]
    if pairs := sorted(body.across, key=lambda pair: "shoulder" in body.joints[pair[0]]):
        sideways = level[pairs[-1][1]] - level[pairs[-1][0]]
    else:
        sideways = np.linalg.svd(level - level.mean(axis=0), full_matrices=False)[2][0]
    # With no hips and shoulders to tell, y runs down in a picture and up in a room.
    upright = heights[pairs[1][0]] > heights[pairs[0][0]] if len(pairs) == 2 else body.dimensions == 3
    return np.column_stack([level @ sideways / (np.linalg.norm(sideways) or 1.0), heights if upright else -heights])
