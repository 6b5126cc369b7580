"""Follows one person through frames that list people in no order."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from shoal.data.skeletons.recording import Numbers

Pose = Numbers  # (joints, 3): x, y and a confidence, which is 0 where the joint was not found
Track = dict[int, Pose]  # by frame

SEVERAL_PEOPLE = "show several people, of whom one is followed"
MOST_PEOPLE = 8  # the largest in a frame
MOST_TRACKS = 32  # those seen last
REACH, REACH_A_FRAME = 0.75, 0.05  # body sizes from where a person was last seen, and more for each frame since
PROMINENT = 0.5  # of the largest and surest person's presence over the whole recording
_TOO_FAR = 1e6


def one_person(frames: Sequence[Sequence[Pose]]) -> list[Pose | None]:
    """Of those who are large and sure for much of the recording, the one who moves most."""
    if max(map(len, frames)) <= 1:
        return [people[0] if people else None for people in frames]
    tracks = _tracks(frames)
    presences = [sum(map(_presence, track.values())) for track in tracks]
    least = PROMINENT * max(presences, default=0)
    prominent = [track for track, presence in zip(tracks, presences, strict=True) if presence >= least]
    followed = max(prominent, key=_movement, default={})
    return [followed.get(frame) for frame in range(len(frames))]


def _tracks(frames: Sequence[Sequence[Pose]]) -> list[Track]:
    tracks: list[Track] = []
    recent: list[Track] = []
    for frame, everyone in enumerate(frames):
        people = sorted(filter(_presence, everyone), key=_presence, reverse=True)[:MOST_PEOPLE]
        costs = np.array([[_cost(track, frame, pose) for track in recent] for pose in people])
        costs = costs.reshape(len(people), len(recent))
        pairs = {int(person): int(track) for person, track in zip(*linear_sum_assignment(costs), strict=True)}
        for person, pose in enumerate(people):
            if person in pairs and costs[person, pairs[person]] < _TOO_FAR:
                recent[pairs[person]][frame] = pose
            else:
                tracks.append({frame: pose})
                recent.append(tracks[-1])
        recent = sorted(recent, key=_last_frame)[-MOST_TRACKS:]
    return tracks


def _last_frame(track: Track) -> int:
    return next(reversed(track))


def _cost(track: Track, frame: int, pose: Pose) -> float:
    """How far the joints would have moved. Each that only one of the two shows counts as a long way."""
    last = _last_frame(track)
    before = track[last]
    both, either = (before[:, 2] > 0) & (pose[:, 2] > 0), (before[:, 2] > 0) | (pose[:, 2] > 0)
    if not both.any():
        return _TOO_FAR
    size = max(_size(before), _size(pose))
    distance = float(np.linalg.norm(before[both, :2] - pose[both, :2], axis=1).mean())
    if not distance < size * (REACH + REACH_A_FRAME * (frame - last)):
        return _TOO_FAR
    return distance + size * REACH * float(1 - both.sum() / either.sum())


def _size(pose: Pose) -> float:
    return float(np.linalg.norm(np.ptp(pose[pose[:, 2] > 0, :2], axis=0)))


def _presence(pose: Pose) -> float:
    seen = pose[pose[:, 2] > 0]
    return float(np.nan_to_num(seen[:, 2].sum() * seen[:, :2].std(axis=0).sum())) if len(seen) else 0.0


def _movement(track: Track) -> float:
    poses = np.array(list(track.values()))
    seen = np.ma.masked_array(poses[..., :2], np.broadcast_to(poses[..., 2:] <= 0, poses[..., :2].shape))
    return float(seen.std(axis=0).mean())
