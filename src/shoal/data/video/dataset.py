"""Lists a set of clips, and checks that each one decodes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shoal.data.cache import digest_of
from shoal.data.copies import Signatures
from shoal.data.labelled import Labelled, list_labelled
from shoal.data.samples import refuse_or_note
from shoal.data.video.decoding import Footage, is_clip
from shoal.data.video.signatures import clip_signatures, signature_of
from shoal.data.video.store import Extract, Source, extracted, is_stored
from shoal.errors import BadFile, ShoalError, or_problem
from shoal.options import Options
from shoal.progress import Progress
from shoal.threads import on_all_cores

PASSES = 2  # over a clip: to check it, and to extract from it


@dataclass(frozen=True)
class VideoSet:
    files: Sequence[Labelled]
    sources: Sequence[Source]
    fingerprint: str
    digests: Sequence[str]  # of the decoded frames, so equal for copies in another container
    signatures: Signatures
    lengths: Sequence[int]
    notes: Sequence[str]


class Survey:
    """Decodes the same frames as any later extraction will."""

    key = "survey"
    side = 16
    work = 0.0

    def __call__(self, footage: Footage) -> Extract:
        frames = np.array(footage.frames)
        digest = hashlib.sha256(frames.tobytes()).hexdigest()[:32]
        return {"digest": np.array(digest), "signature": signature_of(frames), "length": np.array(footage.length)}


def read_videos(data: Path, options: Options, progress: Progress) -> VideoSet:
    progress.show("reading", str(data))
    listing = list_labelled(data, options, is_clip)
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
        clip_signatures([survey["signature"] for survey in good.values()]),
        [int(survey["length"]) for survey in good.values()],
        [*listing.notes, *notes],
    )


def _surveyed(sources: Sequence[Source], progress: Progress) -> list[Extract | BadFile]:
    """Only the clips that are not in the cache tell the pace."""
    survey = or_problem(partial(extracted, extractor=Survey()))
    new = [source for source in sources if not is_stored(source, Survey())]
    found = dict(zip(new, progress.paced(on_all_cores(survey, new), len(new), "clips", passes=PASSES), strict=True))
    return [found.get(source) or survey(source) for source in sources]
