"""Reads what labelling tools save as JSON: labelme's file for each image, and COCO's file for them all."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.segmentation.drawings import Drawing
from shoal.data.segmentation.layers import json_in
from shoal.data.segmentation.rasters import decoding
from shoal.errors import ShoalError
from shoal.limits import PICTURE_PIXELS, POLYGON_BYTES

_MARKS = {"labelme": (b'"shapes"',), "coco": (b'"annotations"', b'"categories"'), "geojson": (b'"Feature',)}


def dialect_of(path: Path) -> str | None:
    """Of a JSON file, without parsing it."""
    content = path.read_bytes() if path.is_file() and path.stat().st_size <= POLYGON_BYTES.most else b""
    return next((name for name, marks in _MARKS.items() if all(mark in content for mark in marks)), None)


def read_labelme(path: Path, name: str) -> Drawing:
    with decoding(name):
        content = json_in(path)
        labels = [None if one["label"] == "__ignore__" else str(one["label"]) for one in content["shapes"]]
        size = (content["imageHeight"], content["imageWidth"]) if content.get("imageHeight") else None
        return Drawing.named(list(map(_labelme_shape, content["shapes"])), labels, size=size)


def read_coco(path: Path, name: str) -> dict[str, Drawing]:
    """By each image's file name."""
    with decoding(name):
        content, drawn = json_in(path), defaultdict(list)
        classes = {one["id"]: str(one["name"]) for one in content["categories"]}
        for annotation in content["annotations"]:
            if not annotation.get("segmentation"):
                raise ShoalError(f"annotation {annotation.get('id')} is only a box. Export it with its polygons")
            drawn[annotation["image_id"]].append(annotation)
        drawings = {}
        for image in content["images"]:
            shapes = [_coco_shape(one["segmentation"]) for one in drawn[image["id"]]]
            order = sorted(range(len(shapes)), key=lambda row: -shapes[row].area)  # COCO's order means nothing
            labels = [classes[drawn[image["id"]][row]["category_id"]] for row in order]
            size = (image["height"], image["width"])
            drawings[image["file_name"]] = Drawing.named([shapes[row] for row in order], labels, size=size)
        return drawings


def _labelme_shape(shape: Mapping[str, Any]) -> Any:
    import shapely

    points, form = np.array(shape["points"], dtype=float), shape.get("shape_type") or "polygon"
    if form == "rectangle":
        return shapely.box(*points.min(axis=0), *points.max(axis=0))
    if form == "circle":
        return shapely.Point(points[0]).buffer(float(np.linalg.norm(points[1] - points[0])))
    if form == "mask":
        picture = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        return _outlined(np.asarray(picture.convert("L")) > 0, *points[0].astype(int))
    if form in ("polygon", "oriented_rectangle") and len(points) > 2:
        return shapely.Polygon(points)
    raise ShoalError(f"{shape['label']!r} is drawn as a {form} of {len(points)} point(s), which has no inside")


def _coco_shape(segmentation: Any) -> Any:
    import shapely

    if isinstance(segmentation, list):
        return shapely.MultiPolygon([shapely.Polygon(np.reshape(ring, (-1, 2))) for ring in segmentation if ring[4:]])
    from pycocotools import mask

    PICTURE_PIXELS.check(np.prod(segmentation["size"], dtype=float))
    if isinstance(segmentation["counts"], list):
        segmentation = mask.frPyObjects(segmentation, *segmentation["size"])
    return _outlined(mask.decode(segmentation) > 0, 0, 0)


def _outlined(inside: NDArray[np.bool_], left: int, top: int) -> Any:
    import shapely
    from rasterio import Affine
    from rasterio.features import shapes

    found = shapes(np.ascontiguousarray(inside, np.uint8), inside, transform=Affine.translation(left, top))
    return shapely.MultiPolygon([(one["coordinates"][0], one["coordinates"][1:]) for one, _ in found])
