"""NTU RGB+D's .skeleton files."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from shoal.data.skeletons.arrays import stacked
from shoal.data.skeletons.people import SEVERAL_PEOPLE
from shoal.data.skeletons.recording import Numbers, Recording
from shoal.data.tables import read_text
from shoal.limits import FRAMES


def read_ntu(path: Path) -> Recording:
    """Of two bodies, the one that moves most is followed."""
    frames = _frames(read_text(path))
    bodies = defaultdict(list)
    for frame in frames:
        for body, joints in frame.items():
            bodies[body].append(joints)
    followed = max(bodies, key=lambda body: np.std(bodies[body], axis=0).sum() * len(bodies[body]), default="")
    remarks = [SEVERAL_PEOPLE] if len(bodies) > 1 else []
    values = stacked([frame.get(followed) for frame in frames])
    return Recording(values, has_confidence=False, units="m", remarks=remarks)


def _frames(text: str) -> list[dict[str, Numbers]]:
    lines = filter(None, map(str.split, text.splitlines()))
    frames: list[dict[str, Numbers]] = []
    try:
        FRAMES.check(count := int(next(lines)[0]))
        for _ in range(count):
            frames.append({})
            for _ in range(int(next(lines)[0])):
                body = next(lines)[0]
                frames[-1][body] = np.array([next(lines)[:3] for _ in range(int(next(lines)[0]))], dtype=np.float64)
    except StopIteration:
        raise ValueError("it ends too soon") from None
    return frames
