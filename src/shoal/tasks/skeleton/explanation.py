"""Which joints a model relies on, and where its attention goes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shoal.data.skeleton.body import Body
from shoal.data.skeleton.recording import Frames
from shoal.targets.figures import BodyMap, Timeline
from shoal.tasks.contract import Explanation

if TYPE_CHECKING:
    from shoal.tasks.skeleton.model import SkeletonModel

NAMED = 6
MOST_ROWS = 35  # of the timeline


def explain_joints(model: SkeletonModel, paths: Sequence[Path]) -> Explanation:
    body, joints = model.body, list(model.body.joints)
    influence = np.mean([np.abs(model.influence(path)) for path in paths], axis=0)
    shares = influence / (influence.sum() or 1.0)
    named = ", ".join(f"{joints[joint]} {shares[joint]:.0%}" for joint in np.argsort(-shares)[:NAMED])
    line = f"The joints that move the answers most: {named} (an even share is {1 / len(joints):.0%})"
    pose = _from_the_front(model.clip_of(paths[0]).frames[0], body).round(3).tolist()
    bones, over = [list(bone) for bone in body.bones], f"over {len(paths)} training recordings"
    blanked = f"Each joint's share of how far the answers move when one joint is blanked, {over}."
    relied_on = BodyMap(
        "The joints that it relies on", blanked, joints, pose, bones, shares.tolist(), float(shares.max())
    )
    if model.attending is None:
        return Explanation([line], [relied_on])
    attention = np.mean([model.attention(path) for path in paths], axis=0).T
    rows = np.sort(np.argsort(-attention.mean(axis=1))[:MOST_ROWS])
    even = f"The network's own weights, from 0 to 1, {over}. Its training keeps them nearly even."
    stretched = f"{even} The colours are stretched, from {attention[rows].min():.3f} to {attention[rows].max():.3f}."
    return Explanation(
        [line],
        [
            relied_on,
            BodyMap("Attention on the skeleton", even, joints, pose, bones, attention.mean(axis=1).tolist(), 1.0),
            Timeline("Attention over time", stretched, [joints[row] for row in rows], attention[rows].tolist()),
        ],
    )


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
