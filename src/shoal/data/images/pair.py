"""An image and its mask."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Pair:
    image: Path
    mask: Path
    image_name: str  # as the user knows it: relative to the folder, or as the manifest has it
    mask_name: str
    subject: str = ""
    split: str = ""
    class_names: tuple[str, ...] = ()  # of this mask's values, if a file beside it lists them
    void: int | None = None  # the value that its labelling tool gives to what is not labelled
