"""The recipes for masks, given what the training images are like."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import MappedFile
from shoal.data.segmentation.scan import Item
from shoal.search.recipes import Recipe, Setting, Settings, pinned, tuning
from shoal.swarm.space import Categorical, Integer, Real

SCRATCH = "none"
DINOV2 = "vit_small_patch14_dinov2.lvd142m"
TAPS = {"late": (1, 4), "early": (0, 3), "all": (0, 4), "last": (2, 4)}  # of its four stages: from, and up to
# Each encoder's share of the learning rate. The first is quicker to learn large shapes, the second fine ones.
ENCODERS = {"mobilenetv3_large_100.ra_in1k": 0.6, "resnet18.a1_in1k": 0.15}
TUNED = ("learning_rate", "dice_weight", "flips", "jitter", "zoom")
SCHEDULE = (*TUNED, "weight_decay", "encoder_rate", "dropout", "balance", "source_dropout")
LEVELS = range(1, 4)  # of the contracting path beside a frozen encoder, from the tokens up
BLOCKS = range(1, 5)
LAYERS = range(1, 4)
WIDTH_UNIT = 8  # a layer's width is rounded to this, since vector units are slow on odd channel counts
FEW_CLASSES = 4  # with more, telling them apart takes a deep encoder, however thin they are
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
    sources: int
    classes: int
    pitch: int = 14  # of the frozen encoder's tokens


def wanted_encoders(pins: Mapping[str, str], published: bool) -> list[str]:
    """The pretrained encoders to look for. Pinning a block's setting asks for a network from scratch."""
    if "encoder" in pins:
        return [name for word in pins["encoder"].lower().split(",") if (name := word.strip()) != SCRATCH]
    return [] if published or any(name.startswith("block") for name in pins) else [DINOV2, *ENCODERS]


def is_frozen(encoder: str) -> bool:
    return bool(re.fullmatch(r"vit_(small|base|large)_patch14_dinov2(\.lvd142m)?", encoder))


def mask_recipes(traits: Traits, encoders: Sequence[str], pins: Mapping[str, str], published: bool) -> list[Recipe]:
    """The frozen encoder, each trained one, the first of those at another resolution too, and a U-Net from scratch."""
    training = _training(traits, published)
    fine = traits.downscale == 1 and traits.classes <= FEW_CLASSES
    frozen = [_on_tokens(name, traits, training) for name in encoders if is_frozen(name)]
    trained = [name for name in encoders if not is_frozen(name)]
    recipes = [_on_encoder(name, training, traits, fine, published) for name in (trained[::-1] if fine else trained)]
    usual, coarsest = training["downscale"].default, training["downscale"].nearest(2)
    if recipes and not published and (other := 1 if usual > 1 else coarsest) != usual:
        resolution = "finer" if other < usual else "coarser"
        recipes.append(replace(recipes[0].with_defaults({"downscale": other}), name=f"{recipes[0].name}, {resolution}"))
    blocks = _blocks()
    smaller: list[Settings] = [
        {f"block{b}_width{n}": 2 ** (b + 3) // shrink for b in BLOCKS for n in LAYERS} for shrink in (2, 4, 8)
    ]
    smaller.append({**smaller[-1], **{f"block{block}_layers": 1 for block in BLOCKS}})
    tuned = () if published else TUNED  # the paper searches the architecture alone
    settings = {"encoder": Setting.only(SCRATCH), **blocks, **tuning(training, tuned)}
    return pinned([*frozen, *recipes, Recipe("u-net", settings, smaller=smaller, schedule=SCHEDULE)], pins)


def blocks_of(settings: Settings) -> list[list[tuple[int, int]]]:
    """Each block's layers, as (width, kernel size)."""
    return [
        [
            (rounded(settings[f"block{block}_width{layer}"]), settings[f"block{block}_kernel{layer}"])
            for layer in range(1, settings[f"block{block}_layers"] + 1)
        ]
        for block in BLOCKS
    ]


def path_of(settings: Settings) -> list[tuple[int, int]]:
    """Each level's (width, kernel size), the finest first."""
    levels = range(settings["levels"], 0, -1)
    return [(rounded(settings[f"level{level}_width"]), settings[f"level{level}_kernel"]) for level in levels]


def rounded(width: int) -> int:
    return width if width < WIDTH_UNIT else round(width / WIDTH_UNIT) * WIDTH_UNIT


def _on_tokens(name: str, traits: Traits, training: Mapping[str, Setting]) -> Recipe:
    settings = {
        "encoder": Setting.only(name),
        "pitch": Setting(Integer(2, 64), traits.pitch, tuned=False),
        "taps": Setting(Categorical(list(TAPS)), "late"),
        "token_width": Setting(Integer(64, 256, log=True), 96, limits=(8, 1024)),
        "levels": Setting(Integer(2, 3), 2, limits=(1, 3)),
    }
    for level, width in zip(LEVELS, (48, 24, 16), strict=True):

        def exists(chosen: Settings, level: int = level) -> bool:
            return bool(chosen["levels"] >= level)

        settings[f"level{level}_width"] = Setting(Integer(width // 2, 2 * width, log=True), width, exists, (1, 512))
        settings[f"level{level}_kernel"] = Setting(Categorical([3, 5]), 3, exists)
    settings |= {
        "dropout": Setting(Real(0.0, 0.5), 0.25, limits=(0.0, 0.9)),
        "tokens": Setting(Integer(2, 64), 8, tuned=False),
        **tuning(
            {key: training[key] for key in training if key not in ("downscale", "crop", "jitter", "zoom")},
            ("learning_rate", "dice_weight", "balance"),
            batch_size=12,
            learning_rate=3.5e-3,
            dice_weight=1.5,
        ),
    }
    variants = [{"levels": 3}] if traits.downscale == 1 else [{"taps": "early"}]
    return Recipe(f"frozen {name}", settings, variants=variants, schedule=SCHEDULE, is_quick=True)


def _on_encoder(name: str, training: Mapping[str, Setting], traits: Traits, fine: bool, published: bool) -> Recipe:
    settings = {
        "encoder": Setting.only(name),
        "depth": Setting(Integer(3, 5), 4 if fine else 5, tuned=published),
        "first_stage": Setting(Integer(0, 1), int(traits.downscale == 1), tuned=published),
        "decoder_width": Setting(Integer(8, 48, log=True), 16, limits=(4, 256)),
        "encoder_rate": Setting(Real(0.1, 1.0, log=True), ENCODERS.get(name, 0.3), limits=(0.0, 1.0)),
        **tuning(training, () if published else TUNED),
    }
    return Recipe(name, settings, smaller=[{"depth": 4}, {"depth": 3}], schedule=SCHEDULE)


def _blocks() -> dict[str, Setting]:
    settings = {}
    for block in BLOCKS:
        count = f"block{block}_layers"
        settings[count] = Setting(Integer(1, 3), 2)
        for layer in LAYERS:

            def exists(chosen: Settings, count: str = count, layer: int = layer) -> bool:
                return bool(chosen.get(count, 0) >= layer)

            widths = Integer(2 ** (block + 1), 2 ** (block + 5), log=True)
            settings[f"block{block}_width{layer}"] = Setting(widths, 2 ** (block + 3), exists, limits=(1, 2048))
            settings[f"block{block}_kernel{layer}"] = Setting(Categorical([1, 3, 5]), 3, exists)
    return settings


def _training(traits: Traits, published: bool) -> dict[str, Setting]:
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
        "balance": Setting(Real(0.0, 1.0), 0.0 if published else 0.5),
        "source_dropout": Setting(Real(0.0, 0.5), 0.25, lambda _: traits.sources > 1, limits=(0.0, 1.0)),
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
