"""Reads and checks a whole set of recordings, notes what its files say, and stores them in the cache."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal import clock
from shoal.data.cache import ARRAYS, CacheWriter, MappedFile, Slot, code_digest, digest_of, remembered
from shoal.data.copies import Signatures, packed
from shoal.data.labelled import Labelled, list_labelled
from shoal.data.samples import refuse_or_note
from shoal.data.sequences import Clips
from shoal.data.skeleton.body import Body, infer_body
from shoal.data.skeleton.formats import is_recording, read_recording
from shoal.data.skeleton.joints import ABSENT
from shoal.data.skeleton.rates import Rates, span
from shoal.data.skeleton.recording import Frames, Recording, filled
from shoal.data.skeleton.signatures import recording_signatures, signature_of
from shoal.errors import BadFile, ShoalError, listing
from shoal.options import Options
from shoal.progress import Progress

MOST_NAMED = 150
LOOKED_AT = 64  # recordings that the body is inferred from


Normaliser = Callable[[Frames, Body], NDArray[np.float32]]


class Survey:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.absent = Counter[int]()  # files, by joint
        self.unused, self.remarks, self.units = Counter[str](), Counter[str](), Counter[str]()
        self.is_read_anew = False
        self.declared: list[float] = []
        self.silent: list[str] = []  # the files that give no rate, and need one
        self.lowest, self.highest = np.full(body.dimensions, np.inf), np.full(body.dimensions, -np.inf)

    def add(self, recording: Recording, name: str, positions: Frames) -> None:
        places = self.body.places(recording)
        self.absent.update(joint for joint, place in enumerate(places) if place == ABSENT)
        self.unused.update(recording.names[place] for place in sorted(set(range(len(recording.names))) - set(places)))
        self.unused.update(recording.unused)
        self.remarks.update(recording.remarks)
        if len(positions) < len(recording.values) or np.isnan(positions).any():
            self.remarks["have missing or corrupt joints, which are filled in from the frames around"] += 1
        self.units[recording.units] += 1
        self.is_read_anew |= recording.is_read_anew
        if recording.rate:
            self.declared.append(recording.rate)
        elif len(recording.values) > 1:
            self.silent.append(name)
        axes = np.ascontiguousarray(positions.reshape(-1, self.body.dimensions).T)
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(axes, axis=1))
        self.highest = np.fmax(self.highest, np.fmax.reduce(axes, axis=1))

    def lines(self, rates: Rates, given: float | None) -> list[str]:
        body = self.body
        units = " and ".join(unit or "units that are not stated" for unit in self.units)
        ranges = zip("xyz", self.lowest, self.highest, strict=False)
        lines = [
            f"Joints: {listing(body.columns if body.has_names else body.joints, MOST_NAMED)}",
            f"Frames a second: {self._rates(rates, given)}",
            f"Coordinates, in {units}: {', '.join(f'{axis} {low:.5g} to {high:.5g}' for axis, low, high in ranges)}",
        ]
        return [*lines, f"Not used: {listing(list(self.unused), MOST_NAMED)}"] if self.unused else lines

    def notes(self) -> list[str]:
        notes = [f"{count} recording(s) {remark}." for remark, count in self.remarks.items()]
        if self.absent:
            names: Sequence[str] = [self.body.columns[joint] for joint in self.absent]
            notes.append(f"Some recordings lack {listing(names)}. Such a joint is put among its neighbours.")
        return notes

    def _rates(self, rates: Rates, given: float | None) -> str:
        parts = [f"{span(self.declared)}, as {len(self.declared)} file(s) say"] if self.declared else []
        if self.silent or not parts:
            source = "from --rate" if given else "assumed (--rate gives another)"
            parts.append(f"{given or rates.undeclared or rates.usual:g}, {source}, where a file gives none")
        return "; ".join(parts)


class Trained(NamedTuple):
    """What a model has learned on, which new data must be read as."""

    body: Body
    rates: Rates


@dataclass(frozen=True)
class SkeletonSet:
    files: Sequence[Labelled]
    fingerprint: str
    body: Body
    rates: Rates
    clips: Clips  # its frames are there only if a cache was given
    digests: Sequence[str]
    signatures: Signatures
    understood: Sequence[str]  # lines on what the files say about themselves
    notes: Sequence[str]
    read_seconds: float


def read_skeletons(
    data: Path, options: Options, cache: Path | None, progress: Progress, known: Trained | None, normalised: Normaliser
) -> SkeletonSet:
    """The cache holds what `normalised` makes of each recording."""
    progress.show("reading", str(data))
    listing = list_labelled(data, options, is_recording)
    described = [file.described(digest_of(file.path)) for file in listing.files]
    fingerprint = hashlib.sha256(
        ascii([described, options.bones and digest_of(Path(options.bones))]).encode()
    ).hexdigest()

    def scan(writer: CacheWriter) -> dict[str, Any]:
        return _scan(
            listing.files, list(listing.problems), options, writer, progress, known, normalised if cache else None
        )

    index = remembered(
        cache, [fingerprint, listing.problems, options.lasting(), code_digest("nets/preprocessing.py")], scan
    )
    if index["is_read_anew"]:  # so that a run of release 0.3 does not go on with trials that saw other values
        fingerprint = hashlib.sha256(fingerprint.encode()).hexdigest()
    body, rates = Body(**index["body"]), Rates.saved_in(index["trained"])
    source = MappedFile(cache / ARRAYS) if cache else np.zeros(0, dtype=np.float32)
    each = np.array([rate or options.rate or rates.undeclared or rates.usual for rate in index["rates"]])
    return SkeletonSet(
        [listing.files[row] for row in index["rows"]],
        fingerprint,
        body,
        rates,
        Clips(source, (len(body.joints), body.dimensions), np.array(index["lengths"]), each),
        index["digests"],
        recording_signatures(index["signatures"], body),
        index["understood"],
        [*listing.notes, *index["notes"]],
        index["seconds"],
    )


def _scan(
    files: Sequence[Labelled],
    problems: list[str],
    options: Options,
    writer: CacheWriter,
    progress: Progress,
    known: Trained | None,
    normalised: Normaliser | None,
) -> dict[str, Any]:
    body = known.body if known else _body_of(files, options)
    started, survey = clock.now(), Survey(body)
    slot = Slot(0, (0, len(body.joints), body.dimensions), "float32")
    index: dict[str, list[Any]] = {"rows": [], "lengths": [], "rates": [], "digests": [], "signatures": []}
    written = 0
    for row, file in progress.paced(enumerate(files), len(files), "recordings"):
        try:
            recording = read_recording(file.path, file.name, body.interpret)
            positions = body.positions(recording, file.name)
            rate = known.rates.taken_for(recording, file.name, options.rate) if known else recording.rate
        except BadFile as problem:
            problems.append(str(problem))
            continue
        survey.add(recording, file.name, positions)
        frames = filled(positions, body.bones)
        if normalised:
            writer.write(slot, written, normalised(frames, body))
        written += len(positions)
        digest = hashlib.sha256(positions.astype(np.float32).tobytes()).hexdigest()[:32]
        entry = (row, len(positions), rate, digest, packed(signature_of(frames)))
        for name, value in zip(index, entry, strict=True):
            index[name].append(value)
    notes = refuse_or_note(problems, options.skip_bad and bool(written))
    if not written:
        raise ShoalError("No labelled recording was found. Give a folder for each class, or a manifest.")
    trained = known or _trained_on(survey, options)
    return {
        **index,
        "body": asdict(trained.body),
        "trained": trained.rates.spec(),
        "understood": survey.lines(trained.rates, options.rate),
        "is_read_anew": survey.is_read_anew,
        "notes": [*notes, *survey.notes()],
        "seconds": clock.now() - started,
    }


def _trained_on(survey: Survey, options: Options) -> Trained:
    required = [joint for joint in range(len(survey.body.columns)) if joint not in survey.absent]
    return Trained(
        replace(survey.body, required=required), Rates.of_files(survey.declared, survey.silent, options.rate)
    )


def _body_of(files: Sequence[Labelled], options: Options) -> Body:
    trainable = [file for file in files if file.split != "test"] or files
    recordings, problems = [], []
    for row in np.random.default_rng(0).permutation(len(trainable)).tolist():
        try:
            recordings.append(read_recording(trainable[row].path, trainable[row].name))
        except BadFile as problem:
            problems.append(f"\n  {problem}")
        if len(recordings) == LOOKED_AT:
            break
    if not recordings:
        raise ShoalError(f"No labelled recording can be read.{''.join(sorted(problems)[:20])}")
    return infer_body(recordings, Path(options.bones) if options.bones else None)
