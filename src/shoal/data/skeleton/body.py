"""The body that a set of recordings shows: its joints, bones and vertical, checked against the data."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from shoal.data.skeleton.interpretation import as_in_release_3, interpreted
from shoal.data.skeleton.joints import (
    ABSENT,
    LAYOUTS,
    KnownLayout,
    are_numbered,
    joint_keys,
    misplaced,
    places_by_name,
    without_subject,
)
from shoal.data.skeleton.recording import Frames, Recording, filled, positions_of
from shoal.data.skeleton.sensors import check_hangs_together
from shoal.data.spreadsheets import column_key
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
    units: str = ""  # those of most training files, if they say
    required: Sequence[int] = ()  # the joints that every training file has
    as_in_release_3: bool = True  # so that a model which was saved without this reads files as it learned them

    @property
    def has_names(self) -> bool:
        return not are_numbered(self.columns)

    def interpret(self, recording: Recording) -> Recording:
        return (as_in_release_3 if self.as_in_release_3 else interpreted)(recording, len(self.joints))

    def places(self, recording: Recording) -> list[int]:
        """Where the recording has each of this body's joints, or ABSENT. Only an array is taken in its own order."""
        if not recording.names:
            return recording.joints
        keys = set(joint_keys(recording.joint_names))
        if keys == set(joint_keys(self.joints)) and keys != set(joint_keys(self.columns)):
            return places_by_name(recording, self.joints, ())
        if self.columns:
            return places_by_name(recording, self.columns, self.required)
        return list(range(len(self.joints))) if len(recording.names) == len(self.joints) else recording.joints

    def positions(self, recording: Recording, name: str) -> Frames:
        """The recording in this body's order of joints, with NaN for what is missing or corrupt."""
        try:
            positions = positions_of(self._in_order(recording), self.dimensions)
            if recording.names and not self.columns:
                self._check_order(recording, positions)
        except ValueError as error:
            raise BadFile(f"{name}: {error}") from None
        return positions

    def _in_order(self, recording: Recording) -> Frames:
        places, dimensions = self.places(recording), recording.dimensions or self.dimensions
        if (len(places), dimensions) != (len(self.joints), self.dimensions):
            wanted = f"{len(self.joints)} in {self.dimensions}-D"
            raise ShoalError(f"has {len(places)} joints in {dimensions}-D, where {wanted} are needed")
        values = recording.values.take(places, axis=1)
        values[:, np.equal(places, ABSENT)] = np.nan
        return values

    def _check_order(self, recording: Recording, positions: Frames) -> None:
        """A body that was learned from arrays has no names to match, so the file's order must prove to be its own."""
        names = [recording.names[place] for place in self.places(recording)]
        if self.as_in_release_3 or are_numbered(names) or joint_keys(names) == joint_keys(self.joints):
            return
        if misplaced(names, self.joints) or not _fits(_looseness([_sampled(positions)]), self.bones):
            raise ShoalError(
                f"its joints ({listing(names)}) are not in the order of the training files, which name none. "
                "Put them in that order, or train on files with names"
            )

    @property
    def mirrored(self) -> list[int]:
        """Each joint's twin on the other side."""
        keys = joint_keys(self.joints)
        twins = [re.sub("left|right", lambda side: "left" if side[0] == "right" else "right", key) for key in keys]
        return [keys.index(twin) if twin in keys else index for index, twin in enumerate(twins)]

    @property
    def across(self) -> list[tuple[int, int]]:
        """Pairs of joints from right to left, which tell where the body faces."""
        return [(self.mirrored[i], i) for i, name in enumerate(self.joints) if name in ("left_hip", "left_shoulder")]


def infer_body(recordings: Sequence[Recording], bones_file: Path | None) -> Body:
    body = _usual_joints(recordings)
    clips = []
    for recording in recordings:
        with suppress(BadFile):  # it is named when all files are read
            clips.append(_sampled(body.positions(recording, "")))
    if not clips:
        raise ShoalError("Nobody is in any frame of the recordings.")
    body = _with_bones(body, _looseness(clips))
    if bones_file:
        body = replace(body, bones=read_bones(bones_file, body), layout="your file")
    else:
        check_hangs_together(clips, body.columns)
    return replace(body, vertical=_vertical(body, clips))


def _usual_joints(recordings: Sequence[Recording]) -> Body:
    """The joints that most recordings have, under their names if any recording gives some."""
    count = _commonest(len(recording.joints) for recording in recordings)
    count = max(len(recording.joints) if recording.lists_only_seen else count for recording in recordings)
    alike = [recording for recording in recordings if len(recording.joints) == count] or recordings
    dimensions = _commonest(recording.dimensions or _guess_dimensions(recording) for recording in alike)
    named = [recording.joint_names for recording in alike if recording.names] or [[]]
    usual = _commonest(frozenset(joint_keys(names)) for names in named)
    columns = without_subject(next(names for names in named if set(joint_keys(names)) == usual))
    joints = columns or [str(joint) for joint in range(count)]
    units = _commonest(recording.units for recording in alike)
    return Body(joints, columns, dimensions, units=units, as_in_release_3=False)


def _commonest[Value](values: Iterable[Value]) -> Value:
    return Counter(values).most_common(1)[0][0]


def _sampled(positions: Frames) -> Frames:
    return positions[:: 1 + len(positions) // 24]


def _with_bones(body: Body, looseness: Frames) -> Body:
    sized = [known for known in LAYOUTS if len(known.joints) == len(body.joints)]
    layouts = [layout for known in sized if (layout := _in_order_of(known, body.columns))]
    best = min(layouts, key=lambda layout: _mean(looseness, layout.bones), default=None)
    if best and _fits(looseness, best.bones):
        return replace(body, joints=best.joints, bones=best.bones, layout=f"the {best.name} layout")
    refuted = f" ({' and '.join(known.name for known in sized)} did not fit)" if sized else ""
    return replace(body, bones=_stiffest_tree(looseness), layout=f"the joints that keep their distance{refuted}")


def _in_order_of(layout: KnownLayout, names: Sequence[str]) -> KnownLayout | None:
    """The layout as files with these names hold it. None if the names speak against it."""
    keys = joint_keys(names)
    if set(keys) == set(layout.joints):
        return layout.reordered(keys)
    return None if misplaced(names, layout.joints) else layout


def _stiffest_tree(looseness: Frames) -> list[list[int]]:
    return list(np.transpose(minimum_spanning_tree(looseness).nonzero()).tolist())


def _fits(looseness: Frames, bones: Sequence[Sequence[int]]) -> bool:
    best, random = _mean(looseness, _stiffest_tree(looseness)), looseness[np.triu_indices(len(looseness), 1)].mean()
    return bool(_mean(looseness, bones) - best < MISFIT * (random - best))


def read_bones(path: Path, body: Body) -> list[tuple[int, int]]:
    """Pairs of joint numbers, from 0, or of names: one a line, or as a JSON list."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    known = {column_key(name): index for names in (body.joints, body.columns) for index, name in enumerate(names)}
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
