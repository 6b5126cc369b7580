"""Lists a set of clips, and checks that each one decodes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from shoal.data.cache import digest_of
from shoal.data.labelled import Labelled, list_labelled
from shoal.data.samples import refuse_or_note
from shoal.data.video.decoding import Footage, is_clip
from shoal.data.video.store import Extract, Source, extracted, is_stored
from shoal.errors import BadFile, ShoalError, or_problem
from shoal.options import Options
from shoal.progress import Progress, clock_face
from shoal.threads import on_all_cores

TELLING = 3.0  # seconds of reading, after which its pace is believed


@dataclass(frozen=True)
class VideoSet:
    files: Sequence[Labelled]
    sources: Sequence[Source]
    fingerprint: str
    digests: Sequence[str]  # of the decoded frames, so equal for copies in another container
    lengths: Sequence[int]
    notes: Sequence[str]


class Survey:
    """Decodes the same frames as any later extraction will."""

    key = "survey 1"
    side = 16
    work = 0.0

    def __call__(self, footage: Footage) -> Extract:
        digest = hashlib.sha256(np.array(footage.frames).tobytes()).hexdigest()[:32]
        return {"digest": np.array(digest), "length": np.array(footage.length)}


def read_videos(data: Path, options: Options, progress: Progress) -> VideoSet:
    progress.show("reading", str(data))
    listing = list_labelled(data, options.group, is_clip)
    digests = on_all_cores(digest_of, [file.path for file in listing.files])
    sources = [Source(file.path, file.name, digest) for file, digest in zip(listing.files, digests, strict=True)]
    surveys = _surveyed(sources, progress)
    good = {row: survey for row, survey in enumerate(surveys) if not isinstance(survey, BadFile)}
    problems = [*listing.problems, *(str(survey) for survey in surveys if isinstance(survey, BadFile))]
    notes = refuse_or_note(problems, options.skip_bad and bool(good))
    if not good:
        raise ShoalError(f"{data} holds no labelled clip.")
    files = [listing.files[row] for row in good]
    described = [file.described(sources[row].digest) for row, file in zip(good, files, strict=True)]
    return VideoSet(
        files,
        [sources[row] for row in good],
        hashlib.sha256(ascii(described).encode()).hexdigest(),
        [str(survey["digest"]) for survey in good.values()],
        [int(survey["length"]) for survey in good.values()],
        [*listing.notes, *notes],
    )


def too_little_time(what: str, needed: float, progress: Progress) -> ShoalError:
    assert progress.seconds_left
    return ShoalError(
        f"{what} takes about {clock_face(needed)} here, and {clock_face(max(0.0, progress.seconds_left()))} is left. "
        f"Run the same command with --time {int(3 * needed / 60) + 2}m or more. What was read so far is kept."
    )


def _surveyed(sources: Sequence[Source], progress: Progress) -> list[Extract | BadFile]:
    survey = or_problem(partial(extracted, extractor=Survey()))
    started, surveys = monotonic(), []
    new = np.cumsum([not is_stored(source, Survey()) for source in sources])
    for row, result in enumerate(on_all_cores(survey, sources)):
        surveys.append(result)
        progress.show("reading", f"{row + 1} of {len(sources)} clips")
        if progress.seconds_left and new[row] > 8 and monotonic() - started > TELLING:
            each = (monotonic() - started) / new[row]
            if each * (new[-1] - new[row]) > max(progress.seconds_left(), 0.0):
                raise too_little_time("Decoding the clips", 2 * each * new[-1], progress)  # to check, and to extract
    return surveys
