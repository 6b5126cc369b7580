"""The largest input that Shoal takes. Each is checked before the memory for it is spent. docs/limits.md lists them."""

from typing import NamedTuple

from shoal.errors import ShoalError


class Limit(NamedTuple):
    most: int
    what: str
    advice: str = ""

    def check(self, count: float, owner: object = "it") -> None:
        if count > self.most:
            advice = f"; {self.advice}" if self.advice else ""
            raise ShoalError(f"{owner} has {count:,.0f} {self.what}, and at most {self.most:,} are supported{advice}")


PIXELS = Limit(4_000_000_000, "pixels", "cut it into parts")
PICTURE_PIXELS = Limit(178_956_970, "pixels in a file that is no TIFF", "save it as a TIFF")  # Pillow's own limit
SIDE = Limit(200_000, "pixels on a side", "cut it into parts")
BANDS = Limit(512, "bands")
BLOCK_BYTES = Limit(2_000_000_000, "bytes in one strip or tile", "save it with smaller tiles")
MASK_CLASSES = Limit(254, "values", "if each object has a number of its own, give all objects of a kind one value")
POLYGON_BYTES = Limit(500_000_000, "bytes", "save the polygons of each scene on their own")

FRAMES = Limit(500_000, "frames", "cut it into one file for each movement")
FRAME_PIXELS = Limit(70_000_000, "pixels in a frame")
JOINTS = Limit(600, "joints")
POSITIONS = Limit(10_000_000, "joint positions", FRAMES.advice)
RECORDING_BYTES = Limit(200_000_000, "bytes", FRAMES.advice)
CLASSES = Limit(5000, "classes")
SAMPLES_BY_CLASSES = Limit(300_000_000, "samples times classes", "merge classes, or take fewer samples")

COLUMNS = Limit(5000, "columns")
TABLE_CLASSES = Limit(1000, "classes", "if they are amounts, write them as plain numbers")
WORKSHEET_CELLS = Limit(50_000_000, "cells up to its last filled one", "delete stray cells, or save it as CSV")
PARQUET_CELLS = Limit(1_000_000_000, "cells")

JSON_DEPTH = Limit(100, "levels of nesting")
