"""The body that a set of recordings shows: its joints, bones and vertical, checked against the data."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from shoal.data.skeletons.cleaning import filled, positions_of
from shoal.data.skeletons.layouts import LAYOUTS
from shoal.data.skeletons.recording import Frames, Recording
from shoal.data.tables import column_key
from shoal.errors import BadFile, ShoalError, listing

MISFIT = 0.3  # 0 is as rigid as the best bones there are, and 1 as loose as random pairs of joints


@dataclass(frozen=True)
class Body:
    joints: Sequence[str]  # for people to read
    columns: Sequence[str]  # the names in the files, if they have any
    dimensions: int
    bones: Sequence[Sequence[int]] = ()
    layout: str = ""  # where the bones come from
    vertical: int = 1

    def positions(self, recording: Recording, name: str) -> Frames:
        """The recording in this body's order of joints, with NaN for what is missing or corrupt."""
        values = recording.values
        if recording.names and set(recording.names) <= set(self.columns):
            values = np.full((len(values), len(self.columns), values.shape[-1]), np.nan)
            values[:, [list(self.columns).index(joint) for joint in recording.names]] = recording.values
        elif recording.names and set(recording.names) & set(self.columns):
            strangers = listing([joint for joint in recording.names if joint not in self.columns])
            raise BadFile(f"{name}: has joints that the other recordings lack: {strangers}")
        dimensions = _dimensions(recording) or self.dimensions
        if (values.shape[1], dimensions) != (len(self.joints), self.dimensions):
            wanted = f"{len(self.joints)} in {self.dimensions}-D"
            raise BadFile(f"{name}: has {values.shape[1]} joints in {dimensions}-D, where {wanted} are needed")
        try:
            return positions_of(values, self.dimensions)
        except ValueError as error:
            raise BadFile(f"{name}: {error}") from None

    def normalised(self, positions: Frames) -> np.typing.NDArray[np.float32]:
        """Whole, centred on its mean place, and in units of ten bones, so that units and origin don't matter."""
        whole = filled(positions, self.bones)
        starts, ends = np.transpose(self.bones)
        lengths = np.median(np.linalg.norm(whole[:, starts] - whole[:, ends], axis=-1), axis=0)
        return np.asarray((whole - whole.mean(axis=(0, 1))) / (10 * lengths.mean() or 1.0), dtype=np.float32)

    @property
    def mirrored(self) -> list[int]:
        """Each joint's twin on the other side."""
        twins = [re.sub("left|right", lambda m: "left" if m[0] == "right" else "right", name) for name in self.joints]
        return [list(self.joints).index(twin) if twin in self.joints else index for index, twin in enumerate(twins)]

    @property
    def across(self) -> list[tuple[int, int]]:
        """Pairs of joints from right to left, which tell where the body faces."""
        return [(self.mirrored[i], i) for i, name in enumerate(self.joints) if name in ("left_hip", "left_shoulder")]


def infer_body(recordings: Sequence[Recording], bones_file: Path | None) -> Body:
    count = Counter(recording.values.shape[1] for recording in recordings).most_common(1)[0][0]
    alike = [recording for recording in recordings if recording.values.shape[1] == count]
    dimensions = Counter(_dimensions(recording) or _guess_dimensions(recording) for recording in alike).most_common(1)[
        0
    ][0]
    columns = list(alike[0].names)
    body = Body(columns or [str(joint) for joint in range(count)], columns, dimensions)
    clips = []
    for recording in alike:
        try:
            positions = body.positions(recording, "")
        except BadFile:  # it is named when all files are read
            continue
        clips.append(positions[:: 1 + len(positions) // 24])
    if not clips:
        raise ShoalError("Nobody is in any frame of the recordings.")
    looseness = _looseness(clips)
    derived = np.transpose(minimum_spanning_tree(looseness).nonzero()).tolist()
    best, random = _mean(looseness, derived), looseness[np.triu_indices(count, 1)].mean()
    layouts = sorted(
        (known for known in LAYOUTS if len(known.joints) == count), key=lambda k: _mean(looseness, k.bones)
    )
    if layouts and _mean(looseness, layouts[0].bones) - best < MISFIT * (random - best):
        body = replace(body, joints=layouts[0].joints, bones=layouts[0].bones, layout=f"the {layouts[0].name} layout")
    else:
        refuted = f" ({' and '.join(known.name for known in layouts)} did not fit)" if layouts else ""
        body = replace(body, bones=derived, layout=f"the joints that keep their distance{refuted}")
    if bones_file:
        body = replace(body, bones=read_bones(bones_file, body), layout="your file")
    return replace(body, vertical=_vertical(body, clips))


def read_bones(path: Path, body: Body) -> list[tuple[int, int]]:
    """Pairs of joint numbers, from 0, or of names: one a line, or as a JSON list."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    known = {name: index for names in (body.joints, body.columns) for index, name in enumerate(names)}
    bones: list[tuple[int, int]] = []
    for line in re.findall(r"\[([^\[\]]*)\]", text) or text.splitlines():
        entry = line.partition("#")[0].strip()
        words = [
            column_key(word.strip(" \"'\n"))
            for word in re.split(r"[,;\t]" if re.search("[,;\t]", entry) else r"[\s-]+", entry)
        ]
        ends = [int(word) if word.isdecimal() else known.get(word, -1) for word in words if word]
        if not ends or (not bones and set(ends) == {-1}):  # an empty line, or a header
            continue
        if len(ends) != 2 or ends[0] == ends[1] or not all(0 <= end < len(body.joints) for end in ends):
            raise ShoalError(
                f"{path}: {entry!r} is no bone. Name two joints, by name or from 0 to {len(body.joints) - 1}."
            )
        bones.append((ends[0], ends[1]))
    if not bones:
        raise ShoalError(f"{path} lists no bones. Write one a line, like: 0,1")
    return bones


def _dimensions(recording: Recording) -> int | None:
    return None if recording.has_confidence is None else recording.values.shape[-1] - recording.has_confidence


def _guess_dimensions(recording: Recording) -> int:
    """A third channel is a confidence if it stays in 0..1, and is mostly high or stands beside pixels."""
    values = recording.values[np.isfinite(recording.values).all(axis=-1) & recording.values.any(axis=-1)]
    if len(values) == 0 or values[:, 2].min() < 0 or values[:, 2].max() > 1.1 or not values[:, 2].any():
        return 3
    return 2 if np.median(values[:, 2]) > 0.7 or np.ptp(values[:, :2], axis=0).max() > 20 else 3


def _looseness(clips: Sequence[Frames]) -> Frames:
    """(joints, joints): how much each distance varies in time, plus a little of its length. Bones score low."""
    scores = []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # joints that are never seen together
        for clip in clips:
            distances = np.linalg.norm(clip[:, :, None] - clip[:, None], axis=-1)
            scores.append((np.nanstd(distances, axis=0) + 0.2 * np.nanmean(distances, axis=0)) / np.nanmean(distances))
        looseness = np.nanmean(scores, axis=0)
    return np.asarray(np.nan_to_num(looseness, nan=np.nanmedian(looseness)) + 1e-6)


def _mean(looseness: Frames, bones: Sequence[Sequence[int]]) -> float:
    return float(looseness[tuple(np.transpose(bones))].mean())


def _vertical(body: Body, clips: Sequence[Frames]) -> int:
    """The axis from hips to shoulders; in a body of unknown parts, the one along which it is longest."""
    frames = np.concatenate([filled(clip, body.bones) for clip in clips])
    if len(body.across) == 2:
        first, second = (frames[:, list(pair)].mean(axis=1) for pair in body.across)
        return int(np.median(np.abs(first - second), axis=0).argmax())
    return int(np.median(np.ptp(frames, axis=1), axis=0).argmax())
