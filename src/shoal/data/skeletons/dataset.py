"""Reads and checks a whole set of recordings, and stores them, normalised, in the cache."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shoal import clock
from shoal.data.cache import ARRAYS, CacheWriter, MappedFile, Slot, digest_of, remembered
from shoal.data.copies import Signatures, packed
from shoal.data.labelled import Labelled, list_labelled
from shoal.data.samples import refuse_or_note
from shoal.data.sequences import Clips
from shoal.data.skeletons.body import Body, infer_body
from shoal.data.skeletons.formats import is_recording, read_recording
from shoal.data.skeletons.rates import Rates
from shoal.data.skeletons.signatures import recording_signatures, signature_of
from shoal.data.skeletons.survey import Survey
from shoal.errors import BadFile, ShoalError
from shoal.options import Options
from shoal.progress import Progress

LOOKED_AT = 64  # recordings that the body is inferred from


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
    data: Path, options: Options, cache: Path | None, progress: Progress, known: Trained | None
) -> SkeletonSet:
    progress.show("reading", str(data))
    listing = list_labelled(data, options.group, is_recording)
    described = [file.described(digest_of(file.path)) for file in listing.files]
    fingerprint = hashlib.sha256(
        ascii([described, options.bones and digest_of(Path(options.bones))]).encode()
    ).hexdigest()

    def scan(writer: CacheWriter) -> dict[str, Any]:
        return _scan(listing.files, list(listing.problems), options, writer, progress, known)

    index = remembered(cache, [fingerprint, listing.problems, options.lasting()], scan)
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
        frames = body.normalised(positions)
        writer.write(slot, written, frames)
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
    for row in np.random.default_rng(0).permutation(len(trainable)):
        try:
            recordings.append(read_recording(trainable[row].path, trainable[row].name))
        except BadFile as problem:
            problems.append(f"\n  {problem}")
        if len(recordings) == LOOKED_AT:
            break
    if not recordings:
        raise ShoalError(f"No labelled recording can be read.{''.join(sorted(problems)[:20])}")
    return infer_body(recordings, Path(options.bones) if options.bones else None)
