"""Extracts a backbone's features from clips."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image

from shoal.data.cache import code_digest
from shoal.data.video.decoding import Footage
from shoal.data.video.motion import Motion, thinned
from shoal.data.video.store import Extract
from shoal.nets.backbone import SCRATCH, Backbone
from shoal.tasks.pretrained import fetch_weights
from shoal.training.hardware import Hardware
from shoal.training.loop import seeded


@dataclass
class Weights:
    """A backbone, with a name for the weights that it holds."""

    name: str
    backbone: Backbone
    digest: str
    finetuned: bool
    hardware: Hardware

    @classmethod
    def pretrained(cls, name: str, focus: bool, hardware: Hardware) -> Weights:
        content = b"" if name == SCRATCH else fetch_weights(name).content.tobytes()
        with seeded(0, hardware):
            backbone = Backbone(name, focus, safetensors.torch.load(content) if content else None)
        return cls(name, backbone, hashlib.sha256(name.encode() + content).hexdigest(), False, hardware)

    @classmethod
    def saved(cls, reading: Mapping[str, Any], state: Mapping[str, torch.Tensor], hardware: Hardware) -> Weights:
        with seeded(0, hardware):
            backbone = Backbone(reading["backbone"], reading["focus"])
        backbone.load_state_dict(state)
        return cls(reading["backbone"], backbone, reading["digest"], reading["finetuned"], hardware)

    @cached_property
    def frozen(self) -> Backbone:
        return self.hardware.place(self.backbone.frozen(self.hardware.bf16))

    def features(self, frames: NDArray[np.uint8]) -> NDArray[np.float32]:
        with torch.inference_mode():
            features: torch.Tensor = self.frozen(torch.from_numpy(frames).to(self.hardware.device))
        return features.cpu().numpy()


@dataclass(frozen=True)
class Features:
    """With `focus`, frames and pixels are spent where the motion is. Otherwise whole frames span the whole clip."""

    weights: Weights
    frames: int
    pixels: int

    @classmethod
    def of(cls, reading: Mapping[str, Any], weights: Weights) -> Features:
        return cls(weights, reading["frames"], reading["pixels"])

    def __str__(self) -> str:
        how = f"{'fine-tuned' if self.weights.finetuned else 'pretrained'} {self.weights.name}"
        return f"{'a tiny backbone trained from scratch' if self.weights.name == SCRATCH else how}, at {self.pixels} px"

    @property
    def focus(self) -> bool:
        return self.weights.backbone.focus

    @property
    def key(self) -> str:
        code = code_digest("tasks/video/features.py", "nets/backbone.py", "nets/folding.py")
        return f"features {code}, {self.weights.digest}, {self.frames} frames, {self.pixels} px, focus: {self.focus}"

    @property
    def side(self) -> int:
        return round(1.5 * self.pixels)

    @property
    def work(self) -> float:
        return self.frames * self.pixels**2

    def __call__(self, footage: Footage) -> Extract:
        pictures, rate = self.pictures(footage)
        return {"features": self.weights.features(pictures), "rate": np.array(rate)}

    def pictures(self, footage: Footage) -> tuple[NDArray[np.uint8], float]:
        """(frames, pixels, pixels, 3), and how many of them a second has."""
        motion = Motion(footage) if self.focus else None
        footage, box = (motion.busiest(self.frames), motion.box()) if motion else (thinned(footage, self.frames), None)
        size = (self.pixels, self.pixels)
        cuts = [Image.fromarray(frame).crop(box).resize(size, Image.Resampling.BILINEAR) for frame in footage.frames]
        return np.array(cuts), footage.rate
