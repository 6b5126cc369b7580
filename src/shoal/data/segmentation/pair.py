"""A scene with its labels, which are a mask or polygons."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from shoal.data.segmentation.drawings import Burned, Drawing
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.rasters import Header, Raster
from shoal.data.segmentation.scenes import Scene


@dataclass(frozen=True)
class Pair:
    scene: Scene
    mask: Path
    mask_name: str  # as the user knows it: relative to the folder, or as the manifest has it
    subject: str = ""
    split: str = ""
    class_names: tuple[str, ...] = ()  # of this mask's values, where each mask numbers its classes anew
    void: int | None = None  # the value that its labelling tool gives to what is not labelled
    legend: Mapping[int, str] = field(default_factory=dict)  # the labelling tool's names for the whole set's keys
    drawing: Drawing | None = None  # what the mask's file holds, if that is polygons

    @property
    def image(self) -> Path:
        return self.scene.image

    @property
    def image_name(self) -> str:
        return self.scene.name

    def drawn(self, drawing: Drawing) -> Pair:
        return replace(self, drawing=drawing, class_names=drawing.class_names)

    def opened_mask(self, grid: Header) -> AbstractContextManager[Raster]:
        if self.drawing:
            return nullcontext(Burned(self.drawing, grid, self.mask_name))
        return open_raster(self.mask, self.mask_name)
