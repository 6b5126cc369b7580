"""What the user asked of the extraction. These settings are decided once, before the search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shoal.data.video.motion import CANDIDATES
from shoal.errors import ShoalError, unknown
from shoal.options import Options
from shoal.search.recipes import Recipe, Setting, pinned
from shoal.swarm.space import Categorical, Integer

FEATURES, LANDMARKS = "inception-bilstm", "landmarks"
INCEPTION = "inception_v3.tv_in1k"
_SETTINGS = {
    "finetune": Setting(Categorical([False, True]), None),
    "follow_motion": Setting(Categorical([False, True]), None),
    "pixels": Setting(Integer(32, 1024), 32),
    "extracted": Setting(Integer(1, CANDIDATES), 1),
}


@dataclass(frozen=True)
class Config:
    """None is left to the data and the budget."""

    model: str | None
    backbone: str
    follow_motion: bool
    finetune: bool | None
    pixels: int | None
    extracted: int | None  # frames a clip
    pins: Mapping[str, str]  # the rest, which are the search's

    @classmethod
    def of(cls, options: Options) -> Config:
        if options.model not in (None, FEATURES, LANDMARKS):
            raise unknown("model for video:", options.model, [FEATURES, LANDMARKS])
        pins = dict(options.set)
        for_backbone = options.published or bool({"backbone", "finetune", "follow_motion", "pixels"} & set(pins))
        if for_backbone and options.model == LANDMARKS:
            raise ShoalError(f"--published and the settings of a backbone are for --model {FEATURES}.")
        backbone = pins.pop("backbone", INCEPTION)
        given = {name: pins.pop(name) for name in _SETTINGS if name in pins}
        settings = pinned([Recipe("extraction", _SETTINGS)], given)[0].settings
        if ranges := [name for name in given if settings[name].free]:
            raise ShoalError(f"--set {ranges[0]} takes one value, since it is decided before the search.")
        values: dict[str, Any] = {name: settings[name].default if name in given else None for name in _SETTINGS}
        values["follow_motion"] = not options.published if values["follow_motion"] is None else values["follow_motion"]
        if backbone == "scratch" and values["finetune"] is False:
            raise ShoalError("--set backbone=scratch has no weights to start from, so it needs finetune=true.")
        if values["finetune"] is None and (backbone == "scratch" or (options.published and not options.folds)):
            values["finetune"] = True
        if values["finetune"] and options.folds:
            raise ShoalError("A backbone is trained once, so it would see the test clips of --folds. Leave one out.")
        return cls(FEATURES if for_backbone else options.model, backbone, pins=pins, **values)
