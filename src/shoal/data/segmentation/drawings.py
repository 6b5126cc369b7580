"""Labels that were drawn as polygons, and the mask that they give on an image's grid."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.names import class_names, name_key
from shoal.data.segmentation.layers import Layer
from shoal.data.segmentation.rasters import Band, Header, Pixels, Raster, Window, reprojected
from shoal.errors import BadFile, ShoalError, listing, unknown
from shoal.limits import MASK_CLASSES

BACKGROUND = "background"
UNDRAWN = -1  # the value outside the area
CLASS_ATTRIBUTES = ("class", "label", "category", "class_name", "classname")
NO_ATTRIBUTE = "none"
PIECES = 64  # into which a scene's side is cut, since a straight edge bends in another CRS


@dataclass(frozen=True, eq=False)
class Drawing:
    shapes: Sequence[Any]  # a later one lies over an earlier one, and all lie on 0
    values: Sequence[int]
    class_names: tuple[str, ...] = ()  # of the values, if they were given by name
    crs: Any = None  # None for the image's own pixels
    size: tuple[int, int] | None = None  # the height and width of the image that it was drawn on
    area: Layer | None = None  # outside which nothing is labelled

    @classmethod
    def named(cls, shapes: Sequence[Any], labels: Sequence[str | None], **fields: Any) -> Drawing:
        """A label of None leaves its shape unlabelled."""
        spelled = iter(class_names([label.strip() for label in labels if label is not None]))
        names = [None if label is None else next(spelled) for label in labels]
        known = (BACKGROUND, *sorted({name for name in names if name and name_key(name).strip("_") != BACKGROUND}))
        MASK_CLASSES.check(len(known))
        values = [UNDRAWN if name is None else known.index(name) if name in known else 0 for name in names]
        return cls(shapes, values, known, **fields)

    @cached_property
    def digest(self) -> str:

        shapes, crs = (list(self.area.shapes), self.area.crs) if self.area else ([], None)
        described = ascii([self.values, self.class_names, str(self.crs), str(crs)]).encode()
        return hashlib.sha256(b"".join([described, *(shape.wkb for shape in (*self.shapes, *shapes))])).hexdigest()


def drawing_of(layer: Layer, name: str, attribute: str | None) -> Drawing:
    """Whole numbers are a mask's values, and anything else is a class's name. With no attribute, a polygon is 1."""
    key = _class_attribute(layer, name, attribute) if len(layer.shapes) else None
    if key is None:
        return Drawing(list(layer.shapes), [1] * len(layer.shapes), crs=layer.crs)
    cells = layer.attributes[key]
    if empty := sum(cell is None or cell != cell or not str(cell).strip() for cell in cells):
        raise BadFile(f"{name}: {empty} polygon(s) have no {key!r}. Fill it in, or delete them")
    if all(isinstance(cell, int | float) and cell % 1 == 0 and 0 <= cell < 2**31 for cell in cells):
        return Drawing(list(layer.shapes), [int(cell) for cell in cells], crs=layer.crs)
    return Drawing.named(list(layer.shapes), [str(cell) for cell in cells], crs=layer.crs)


def _class_attribute(layer: Layer, name: str, attribute: str | None) -> str | None:
    keys = {name_key(key): key for key in layer.attributes}
    if attribute is not None:
        if name_key(attribute) not in {*keys, NO_ATTRIBUTE}:
            raise unknown(f"--target attribute of {name}:", attribute, [*layer.attributes, NO_ATTRIBUTE])
        return keys.get(name_key(attribute))
    if usual := next((keys[key] for key in CLASS_ATTRIBUTES if key in keys), None):
        return usual
    for key, cells in layer.attributes.items():
        distinct = sorted({str(cell) for cell in cells if isinstance(cell, str | int)})
        is_word = isinstance(cells[0], str) and len(distinct) <= 3
        if len(distinct) > 1 and (is_word or len(distinct) <= len(cells) / 1.5):
            raise ShoalError(
                f"{name}: can't tell whether {key!r} holds classes ({listing(distinct, 4)}). If it does, add "
                f"--target {key!r}. If all polygons are of one class, add --target none."
            )
    return None


class Burned(Raster):
    """A pixel has the value of the polygon that holds its centre."""

    def __init__(self, drawing: Drawing, grid: Header, name: str) -> None:
        if drawing.size not in (None, grid.whole[2:]):
            height, width = drawing.size or (0, 0)
            raise BadFile(
                f"{name}: was drawn on {width}x{height} pixels, and {grid.name} is {grid.width}x{grid.height}"
            )
        if drawing.crs and not grid.is_on_map:
            raise BadFile(f"{grid.name}: has no CRS, so the polygons of {name} can't be placed on it")
        self.header = replace(Header(name, grid.height, grid.width, (Band(),), "int32", "polygons"), place=grid.place)
        self._labels = _Placed(drawing.shapes, drawing.values, drawing.crs, grid)
        area = drawing.area
        self._area = _Placed(list(area.shapes), [1] * len(area.shapes), area.crs, grid) if area else None

    @property
    def has_polygons(self) -> bool:
        return len(self._labels.values) > 0

    def read(self, window: Window) -> Pixels:
        values = self._labels.burned(window)
        if self._area:
            values[self._area.burned(window) == 0] = UNDRAWN
        return values[..., None]


class _Placed:
    """The shapes that touch an image, in its pixels."""

    def __init__(self, shapes: Sequence[Any], values: Sequence[int], crs: Any, grid: Header) -> None:
        import shapely

        placed, near = np.array(shapes, dtype=object), np.arange(len(shapes))
        if crs:
            outline = grid.outline(grid.whole, crs)
            box = shapely.box(*outline.min(axis=0), *outline.max(axis=0)) if len(outline) else shapely.Polygon()
            near = np.flatnonzero(shapely.intersects(placed, box))
            placed = shapely.intersection(placed[near], box.buffer(box.length / 100))
            to_pixels = ~grid.transform_of(grid.whole)
            placed = shapely.transform(
                shapely.segmentize(placed, box.length / 4 / PIECES or 1.0),
                lambda points: np.column_stack(to_pixels @ tuple(reprojected(points, crs, grid.crs).T)),
            )
        self.tree, self.values = shapely.STRtree(placed), np.array(values, dtype=np.int32)[near]

    def burned(self, window: Window) -> NDArray[np.int32]:
        import shapely
        from rasterio import Affine
        from rasterio.features import rasterize

        top, left, height, width = window
        burned = np.zeros((height, width), dtype=np.int32)
        if len(rows := np.sort(self.tree.query(shapely.box(left, top, left + width, top + height)))):
            shapes = zip(self.tree.geometries[rows], self.values[rows].tolist(), strict=True)
            rasterize(shapes, out=burned, transform=Affine.translation(left, top))
        return burned
