"""What the swarm searches for a U-Net, and where it starts, given what the training images are like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import MappedFile
from shoal.data.segmentation.scan import Item
from shoal.search.space import SearchSpace, Setting, Settings, pinned
from shoal.swarm.space import Categorical, Integer, Real

SCRATCH = "none"
# Each encoder's share of the learning rate. The first is quicker to learn large shapes, the second fine ones.
ENCODERS = {"mobilenetv3_large_100.ra_in1k": 0.6, "resnet18.a1_in1k": 0.15}
BLOCKS = range(1, 5)
LAYERS = range(1, 4)
WIDTH_UNIT = 8  # a layer's width is rounded to this, since vector units are slow on odd channel counts
LOOKED_AT = 200  # images
GRID = 64  # pixels a side that are looked at
SURE = 4.0  # standard errors
TOP_HEAVY = 0.25  # a lean of 1 is a class, or all the light, wholly in one half of every image
ONE_SIDED = 0.8  # traffic keeps to a side too, and still gains from mirroring


@dataclass(frozen=True)
class Traits:
    """What the training images are like."""

    side: float  # of a typical one, in pixels
    downscale: int  # the most that their masks' detail allows
    flips: str  # those that leave them as likely as they were
    tile: int | None


def wanted_encoders(pins: Mapping[str, str], published: bool) -> list[str]:
    """The pretrained encoders to look for. Pinning a block's setting asks for a network from scratch."""
    if "encoder" in pins:
        return [name for word in pins["encoder"].lower().split(",") if (name := word.strip()) != SCRATCH]
    return [] if published or any(name.startswith("block") for name in pins) else list(ENCODERS)


def search_space(traits: Traits, encoders: Sequence[str], pins: Mapping[str, str], published: bool) -> SearchSpace:
    choices = [*encoders, SCRATCH]
    training = _training(traits)
    if published:  # the paper searches the architecture alone
        training = {name: setting if name in pins else setting.fixed() for name, setting in training.items()}
    settings = {"encoder": Setting(Categorical(choices), SCRATCH), **_pretrained(), **_blocks(), **training}
    fine = traits.downscale == 1
    starts = [
        {
            "encoder": name,
            "encoder_rate": ENCODERS.get(name, 0.3),
            "depth": 4 if fine else 5,
            "first_stage": int(fine),
        }
        for name in (encoders[::-1] if fine else encoders)
    ]
    smaller: list[Settings] = [{**start, "depth": depth} for depth in (5, 4, 3) for start in starts]
    for shrink in (1, 2, 4, 8):
        widths = {f"block{b}_width{n}": 2 ** (b + 3) // shrink for b in BLOCKS for n in LAYERS}
        smaller.append({"encoder": SCRATCH, **widths})
    smaller.append({**smaller[-1], **{f"block{block}_layers": 1 for block in BLOCKS}})
    return SearchSpace(pinned(settings, pins), starts[1:], smaller).with_defaults(starts[0] if starts else {})


def blocks_of(settings: Settings) -> list[list[tuple[int, int]]]:
    """Each block's layers, as (width, kernel size)."""
    return [
        [
            (rounded(settings[f"block{block}_width{layer}"]), settings[f"block{block}_kernel{layer}"])
            for layer in range(1, settings[f"block{block}_layers"] + 1)
        ]
        for block in BLOCKS
    ]


def rounded(width: int) -> int:
    return width if width < WIDTH_UNIT else round(width / WIDTH_UNIT) * WIDTH_UNIT


def _pretrained() -> dict[str, Setting]:
    def applies(chosen: Settings) -> bool:
        return bool(chosen["encoder"] != SCRATCH)

    return {
        "depth": Setting(Integer(3, 5), 4, applies),
        "first_stage": Setting(Integer(0, 1), 0, applies),
        "decoder_width": Setting(Integer(8, 48, log=True), 16, applies, limits=(4, 256)),
        "encoder_rate": Setting(Real(0.1, 1.0, log=True), 0.5, applies, limits=(0.0, 1.0)),
    }


def _blocks() -> dict[str, Setting]:
    settings = {}
    for block in BLOCKS:
        count = f"block{block}_layers"
        settings[count] = Setting(Integer(1, 3), 2, lambda chosen: chosen["encoder"] == SCRATCH)
        for layer in LAYERS:

            def exists(chosen: Settings, count: str = count, layer: int = layer) -> bool:
                return bool(chosen.get(count, 0) >= layer)

            widths = Integer(2 ** (block + 1), 2 ** (block + 5), log=True)
            settings[f"block{block}_width{layer}"] = Setting(widths, 2 ** (block + 3), exists, limits=(1, 2048))
            settings[f"block{block}_kernel{layer}"] = Setting(Categorical([1, 3, 5]), 3, exists)
    return settings


def _training(traits: Traits) -> dict[str, Setting]:
    coarsest = max(1, min(4, int(traits.side // 48)))
    crop = Setting(Integer(64, 256, log=True), 128, limits=(16, 2048))
    return {
        "downscale": Setting(Integer(1, coarsest), min(traits.downscale, coarsest), limits=(1, 32)),
        "crop": crop if traits.tile is None else Setting(Categorical([traits.tile]), traits.tile),
        "batch_size": Setting(Integer(4, 32, log=True), 8, limits=(2, 1024)),
        "learning_rate": Setting(Real(3e-4, 1e-2, log=True), 3e-3, limits=(1e-7, 1e9)),
        "weight_decay": Setting(Real(1e-3, 0.5, log=True), 0.05, limits=(0.0, 10.0)),
        "dice_weight": Setting(Real(0.0, 3.0), 1.0, limits=(0.0, 100.0)),
        "flips": Setting(Categorical(["none", "horizontal", "all"]), traits.flips),
        "jitter": Setting(Real(0.0, 0.3), 0.1, limits=(0.0, 2.0)),
        "zoom": Setting(Real(0.0, 0.3), 0.0, limits=(0.0, 1.0)),
    }


def harmless_flips(cache: MappedFile, items: Sequence[Item]) -> str:
    """A value of the setting `flips`. Blocks of a scene are no views, and lie where they were cut."""
    views = [item for item in items if not item.is_block]
    leans = np.array([_leans(cache, item) for item in views[:: 1 + len(views) // LOOKED_AT]])
    if len(leans) and _is_steady(leans[:, 1], ONE_SIDED):
        return "none"
    return "horizontal" if len(leans) and _is_steady(leans[:, 0], TOP_HEAVY) else "all"


def _leans(cache: MappedFile, item: Item) -> NDArray[np.float64]:
    """(2, classes + bands): how far each lies up, and to the left, from -1 to 1; NaN for a class that is not there."""
    grid = np.ix_(*(np.linspace(0, size - 1, GRID).round().astype(int) for size in item.labels.shape))
    pixels = np.nan_to_num(cache[item.pixels][grid])
    classes = cache[item.labels][grid][..., None] == np.arange(len(item.class_pixels))
    marks = np.concatenate([classes, pixels > pixels.mean(axis=(0, 1))], axis=-1)
    sides = np.repeat([1.0, -1.0], GRID // 2)
    leans = np.array([sides @ marks.sum(axis=1), sides @ marks.sum(axis=0)])
    counts = marks.sum(axis=(0, 1))
    return np.asarray(leans / np.where(counts > 0, counts, np.nan))


def _is_steady(leans: NDArray[Any], least: float) -> bool:
    for column in leans.T:
        known = column[~np.isnan(column)]
        if len(known) >= 8 and abs(known.mean()) > max(least, SURE * known.std(ddof=1) / np.sqrt(len(known))):
            return True
    return False
