"""Trains the backbone first, as published: on single frames, each with its clip's label."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from shoal.data.cache import PICTURES, CacheWriter, MappedFile, Slot
from shoal.data.samples import Indices
from shoal.data.video.decoding import read_footage
from shoal.data.video.motion import CANDIDATES
from shoal.data.video.store import Source, key_of, user_cache
from shoal.files import write_bytes
from shoal.nets.backbone import SCRATCH, Backbone
from shoal.progress import Progress
from shoal.search.plan import SLICE
from shoal.tasks.video.features import Features
from shoal.threads import on_all_cores
from shoal.training.batches import Batches
from shoal.training.hardware import sent
from shoal.training.loop import Training, TrainingSpec, averaged_weights, seeded

FRAMES = 6  # from each clip
BATCH = 16
EPOCHS = 10


def finetuned(
    reader: Features,
    sources: Sequence[Source],
    labels: Indices,
    epochs: float,
    seconds: float,
    seed: int,
    cache: Path,
    progress: Progress,
) -> Backbone:
    """Until `epochs` or `seconds` are done. It is saved in slices, from which the same call goes on after a kill."""
    weights, hardware = reader.weights, reader.weights.hardware
    pictures, owners = _pictures(replace(reader, frames=FRAMES), sources, cache / PICTURES, progress)
    with seeded(seed, hardware):
        head = nn.Sequential(nn.Dropout(0.3), nn.Linear(weights.backbone.channels, int(labels.max()) + 1))
    backbone = deepcopy(weights.backbone)
    network = nn.ModuleDict({"backbone": backbone, "head": head})
    batches = Batches(np.arange(len(owners)), BATCH, seed)

    def loss(step: int, rng: np.random.Generator) -> Tensor:
        rows = batches[step]
        frames = _jittered(sent(pictures[rows], hardware.device), rng)
        truth = sent(labels[owners[rows]], hardware.device)
        return functional.cross_entropy(
            head(backbone.maps(frames).mean(dim=(2, 3))).float(), truth, label_smoothing=0.1
        )

    described = ascii([key_of(reader), [source.digest for source in sources], labels.tolist(), seed])
    saved = user_cache("finetuning") / hashlib.sha256(described.encode()).hexdigest()
    spec = TrainingSpec(network, loss, 3e-3, 0.05, {} if weights.name == SCRATCH else {"backbone.": 0.1})
    training = Training(spec, hardware, seed, saved.read_bytes() if saved.exists() else None)
    steps, spent = epochs * batches.per_epoch, 0.0

    def rate(_: int, now: float) -> float | None:
        progress.show("fine-tuning the backbone", f"epoch {training.steps / batches.per_epoch:.1f}")
        over = training.steps and (training.steps >= steps or spent + now >= seconds or now >= SLICE)
        return None if over else 1.0

    while True:
        spent += training.run(rate)[1]
        checkpoint = training.checkpoint()
        if training.steps >= steps or spent >= seconds:
            break
        write_bytes(saved, checkpoint)
    saved.unlink(missing_ok=True)
    network.load_state_dict(averaged_weights(checkpoint))
    return backbone.cpu()


def _pictures(
    reader: Features, sources: Sequence[Source], path: Path, progress: Progress
) -> tuple[np.ndarray, Indices]:
    """(pictures, pixels, pixels, 3) on disk, and the number of each one's clip."""

    def read(source: Source) -> np.ndarray:
        return reader.pictures(read_footage(source.path, source.name, CANDIDATES, reader.side))[0]

    writer, owners = CacheWriter(path), list[int]()
    for number, pictures in enumerate(on_all_cores(read, sources)):
        progress.show("fine-tuning the backbone", f"{number} of {len(sources)} clips decoded")
        writer.write(Slot(0, pictures.shape, "uint8"), len(owners), pictures)
        owners += [number] * len(pictures)
    return MappedFile(path)[Slot(0, (len(owners), reader.pixels, reader.pixels, 3), "uint8")], np.array(owners)


def _jittered(frames: Tensor, rng: np.random.Generator) -> Tensor:
    """A slight shift of the batch, and other colours for each frame."""
    reach = frames.shape[1] // 16 + 1
    gains = sent(rng.uniform(0.7, 1.3, (len(frames), 1, 1, 3)).astype(np.float32), frames.device)
    return (frames.roll(rng.integers(-reach, reach + 1, 2).tolist(), dims=(1, 2)) * gains).clamp(max=255)
