"""The frozen encoder's features of the training images: computed once, in 8 bits, and mapped by every trial."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.cache import CacheWriter, MappedFile, Slot
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.rasters import Window
from shoal.nets.dinov2 import STAGES, DinoV2, frozen_state
from shoal.nets.token_unet import TokenEncoder
from shoal.nets.unet import padded_to
from shoal.tasks.segmentation.parts import Part
from shoal.training.hardware import Hardware, a_core_each

STEP = 0.1  # of a stored feature. They are normalised, and the largest are near 12
# A view's bits: 1 mirrors, 2 turns upside down and 4 transposes. The most different come first.
VIEWS = {"none": [0], "horizontal": [0, 1], "all": [0, 5, 3, 6]}


def viewed(maps: Tensor, view: int, back: bool = False) -> Tensor:
    """(..., height, width) as a view shows it; or `back` from there."""
    flipped = [axis for bit, axis in ((1, -1), (2, -2)) if view & bit]
    if back:
        return (maps.mT if view & 4 else maps).flip(flipped)
    return maps.flip(flipped).mT if view & 4 else maps.flip(flipped)


class Entry(NamedTuple):
    part: Part
    view: int
    tokens: Slot  # (rows, columns, stages, channels), turned back to lie over the part
    rarest: Slot  # (rows, columns): of the classes in each token

    @classmethod
    def read(cls, saved: Sequence[Any]) -> Entry:
        (item, window), view, *slots = saved
        return cls(Part(item, Window(*window)), view, *(Slot(at, tuple(shape), kind) for at, shape, kind in slots))


@dataclass(frozen=True)
class Frozen:
    """An encoder as a model holds it. `reading` is its entry in model.json, less the depth."""

    weights: MappedFile
    reading: Mapping[str, Any]

    def state(self, stages: int = STAGES) -> tuple[dict[str, Tensor], int]:
        """Cut after so many stages, in half precision as it is saved; and the blocks in a stage."""
        state = frozen_state(safetensors.torch.load_file(self.weights.path))
        each = sum(name.endswith("qkv.bias") for name in state) // STAGES
        unused = tuple(f"blocks.{block}." for block in range(stages * each, STAGES * each))
        return {name: value.half() for name, value in state.items() if not name.startswith(unused)}, each


def encoder_of(reading: Mapping[str, Any], state: Mapping[str, Tensor], blocks_a_stage: int) -> TokenEncoder:
    return TokenEncoder(DinoV2(state, blocks_a_stage), reading["pitch"], reading["mean"], reading["deviation"])


@dataclass(frozen=True)
class Tokens:
    frozen: Frozen
    file: MappedFile
    entries: Sequence[Entry]
    parameters: int  # of the whole encoder
    blocks: int


@dataclass(frozen=True)
class Extractor:
    images: ImageSet
    encoder: TokenEncoder
    hardware: Hardware
    ranks: NDArray[np.uint8]  # of each label: the rarest class is first, and what is not labelled last

    def extract(self, wanted: Sequence[tuple[Part, int]], writer: CacheWriter) -> Iterator[Entry]:
        """Each part in its view, in order, for as long as the caller goes on."""
        for (part, view), arrays in zip(wanted, a_core_each(self._arrays, wanted), strict=True):
            slots = [writer.reserve(array.shape, array.dtype.name) for array in arrays]
            for slot, array in zip(slots, arrays, strict=True):
                writer.write(slot, 0, array)
            yield Entry(part, view, *slots)

    def _arrays(self, job: tuple[Part, int]) -> Iterable[NDArray[Any]]:
        (part, view), cache, pitch = job, self.images.cache, self.encoder.pitch
        assert cache is not None
        item = self.images.items[part.item]
        raw = torch.from_numpy(cache[item.pixels][part.window.slices].astype(np.float32)).permute(2, 0, 1)[None]
        with torch.inference_mode(), self.hardware.autocast():
            tokens = self.encoder(viewed(padded_to(raw.to(self.hardware.device), pitch), view))[0]
            stored = (tokens.float() / STEP).round().clamp(-127, 127).to(torch.int8)
            stored = viewed(stored.permute(2, 3, 0, 1), view, back=True).permute(2, 3, 0, 1)
        ranked = self.ranks[cache[item.labels][part.window.slices]]
        for axis, extent in enumerate(ranked.shape):
            ranked = np.minimum.reduceat(ranked, pitch * np.arange(ceil(extent / pitch)), axis=axis)
        return stored.cpu().numpy(), self.ranks.argsort().astype(np.uint8)[ranked]
