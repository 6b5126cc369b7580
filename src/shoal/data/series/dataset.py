"""Reads and checks a whole set of series: files, the two halves of an archive, or arrays."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shoal import clock
from shoal.data.arrays import Cases
from shoal.data.cache import ARRAYS
from shoal.data.copies import Signatures, cosines, unit
from shoal.data.labelled import Labelled, list_labelled
from shoal.data.manifest import Listing, refuse_group
from shoal.data.samples import refuse_or_note
from shoal.data.sequences import Clip, Clips
from shoal.data.series.channels import Channels
from shoal.data.series.formats import ARCHIVE, is_series, read_archive, read_series, series_of_array, series_of_table
from shoal.data.skeleton.rates import Rates, span
from shoal.data.skeleton.recording import Recording
from shoal.errors import BadFile, ShoalError, listing, or_problem
from shoal.options import Options
from shoal.progress import Progress

LOOKED_AT = 64  # series that the channels are taken from
WAVES, SIGNED_CHANNELS = 24, 16
LIMIT, GAP = 0.1, 4.0  # of copies: two takes of a smooth movement are very alike


class Trained(NamedTuple):
    channels: Channels
    rates: Rates


@dataclass(frozen=True)
class SeriesSet:
    files: Sequence[Labelled]
    sources: Sequence[Path | Recording]
    fingerprint: str
    trained: Trained
    clips: Clips  # its frames are there only if a cache was given
    digests: Sequence[str]
    signatures: Signatures
    understood: Sequence[str]
    notes: Sequence[str]
    read_seconds: float
    has_amounts: bool  # whether its files declare their labels to be


def archives_in(data: Path) -> list[Path]:
    files = sorted(data.iterdir()) if data.is_dir() else [data]
    return [path for path in files if path.suffix.lower() == ARCHIVE and path.is_file()]


def recording_of(source: Any, name: str, channels: int | None) -> Recording:
    if isinstance(source, Recording):
        return source
    if isinstance(source, pd.DataFrame):
        return series_of_table(source)
    return (
        read_series(Path(source), name, channels) if isinstance(source, str | Path) else series_of_array(source, name)
    )


def read_all_series(
    data: Path | Cases, options: Options, cache: Path | None, progress: Progress, known: Trained | None
) -> SeriesSet:
    progress.show("reading")
    started = clock.now()
    found, sources, has_amounts = _listed(data, options)
    channels = known.channels if known else _channels_of(found.files, sources)
    rows, digests, signatures, rates, unused = [], [], [], [], Counter[str]()
    problems, gaps = list(found.problems), 0

    def clips() -> Iterator[Clip]:
        nonlocal gaps
        for row, file in progress.paced(enumerate(found.files), len(sources), "series"):
            try:
                recording = recording_of(sources[row], file.name, len(channels.names))
                values = channels.values(recording, file.name)
                rates.append(known.rates.taken_for(recording, file.name, options.rate) if known else recording.rate)
            except BadFile as problem:
                problems.append(str(problem))
                continue
            rows.append(row)
            digests.append(hashlib.sha256(values.tobytes()).hexdigest()[:32])
            waves = cosines(WAVES + 1, len(values))[1:] @ values[:, :SIGNED_CHANNELS]
            signatures.append(unit(waves, faintest=1e-5 * float(np.abs(values).mean())))
            unused.update(channels.unused(recording))
            gaps += bool(np.isnan(recording.values[: len(values)]).any())
            yield Clip(values, 0.0)
        if not rows:
            refuse_or_note(problems, skip_bad=False)
            raise ShoalError("No labelled series was found. Give a folder for each class, or a manifest.")

    stored = Clips.stored(clips(), cache / ARRAYS if cache else None)
    notes = [*found.notes, *refuse_or_note(problems, options.skip_bad)]
    notes += [f"{gaps} series have gaps, which are bridged by straight lines."] if gaps else []
    files, declared = [found.files[row] for row in rows], [rate for rate in rates if rate]
    silent = [file.name for file, rate in zip(files, rates, strict=True) if not rate]
    trained = known or Trained(channels, Rates.of_files(declared, silent, options.rate))
    each = np.array([rate or options.rate or trained.rates.undeclared or trained.rates.usual for rate in rates])
    said = f"{span(each.tolist())}{' (assumed; --rate gives another)' if trained.rates.assumed else ''}"
    described = [file.described(digest) for file, digest in zip(files, digests, strict=True)]
    return SeriesSet(
        files,
        [sources[row] for row in rows],
        hashlib.sha256(ascii([described, each.tolist(), channels.names]).encode()).hexdigest(),
        trained,
        Clips(stored.source, stored.shape, stored.lengths, each),
        digests,
        Signatures(np.array(signatures), LIMIT, gap=GAP, keeps_class=True),
        [f"Channels: {listing(channels.names, 150)}", f"Samples a second: {said}"]
        + ([f"Not used: {listing(list(unused), 150)}"] if unused else []),
        notes,
        clock.now() - started,
        has_amounts,
    )


def _listed(data: Path | Cases, options: Options) -> tuple[Listing[Labelled], list[Path | Recording], bool]:
    if isinstance(data, Cases):
        files = [Labelled(Path(), str(row), label) for row, label in enumerate(data.labels)]
        return Listing(files), [series_of_array(case, f"case {row}") for row, case in enumerate(data.cases)], False
    if not (archives := archives_in(data)):
        found = list_labelled(data, options, is_series)
        return found, [file.path for file in found.files], False
    refuse_group(data, options.group)
    found, recordings, has_amounts = Listing[Labelled](), list[Path | Recording](), False
    tests = [path for path in archives if path.stem.lower().endswith("test")]
    for path in archives:
        cases, has_amounts = read_archive(path)
        split = ("test" if path in tests else "train") if 0 < len(tests) < len(archives) else ""
        for number, (recording, label) in enumerate(cases, start=1):
            if not label:
                raise ShoalError(f"{path}, case {number}: has no label.")
            found.files.append(Labelled(path, f"{path.name}:{number}", label, "", split))
            recordings.append(recording)
    return found, recordings, has_amounts


def _channels_of(files: Sequence[Labelled], sources: Sequence[Path | Recording]) -> Channels:
    rows = [row for row, file in enumerate(files) if file.split != "test"] or range(len(files))

    def read(row: int) -> Recording:
        return recording_of(sources[row], files[row].name, None)

    found = list(map(or_problem(read), rows[:: 1 + len(rows) // LOOKED_AT]))
    if not (recordings := [one for one in found if isinstance(one, Recording)]):
        raise ShoalError("No labelled series can be read." + "".join(f"\n  {problem}" for problem in found[:20]))
    return Channels.of(recordings)
