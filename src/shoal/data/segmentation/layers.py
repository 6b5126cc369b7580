"""Reads a GIS's polygons from a local file: a GeoPackage, a Shapefile or GeoJSON."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.segmentation.formats import start_of
from shoal.data.segmentation.rasters import decoding
from shoal.errors import ShoalError, listing
from shoal.files import parse_json
from shoal.limits import POLYGON_BYTES

LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json")
_STARTS = {".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a"}  # or GDAL would open whatever else the file is


@dataclass(frozen=True, eq=False)
class Layer:
    shapes: NDArray[Any]  # of shapely
    attributes: Mapping[str, Sequence[Any]]
    crs: Any


def json_in(path: Path) -> Any:
    start_of(path)
    POLYGON_BYTES.check(path.stat().st_size)
    return parse_json(path.read_bytes())


def read_layer(path: Path, name: str) -> Layer:
    """Only valid polygons pass. Features without a geometry, which a GIS leaves behind, are passed over."""
    import shapely

    with decoding(name):
        if path.suffix.lower() not in LAYER_SUFFIXES:
            raise ShoalError("is no GeoPackage, Shapefile or GeoJSON")
        layer, numbers = _by_gdal(path) if path.suffix.lower() in _STARTS else _geojson(json_in(path))
        kept = np.flatnonzero(shapely.is_geometry(layer.shapes) & ~shapely.is_empty(layer.shapes)).tolist()
        shapes = shapely.force_2d(layer.shapes[kept])
        faults = [
            f"feature {numbers[row]} is {_fault_of(shape)}"
            for row, shape in zip(kept, shapes, strict=True)
            if not (shape.geom_type.endswith("Polygon") and shape.is_valid)
        ]
        if faults:
            raise ShoalError(f"{listing(faults, 5)}. Mend or delete that; QGIS has Fix Geometries")
        reach = np.abs(shapely.get_coordinates(shapes)).max(axis=0, initial=0)
        if layer.crs is None or (layer.crs.is_geographic and (reach > [360, 90]).any()):
            raise ShoalError("has no CRS that fits its coordinates. Assign one in your GIS, and save it again")
        return Layer(
            shapes, {key: [values[row] for row in kept] for key, values in layer.attributes.items()}, layer.crs
        )


def _fault_of(shape: Any) -> str:
    import shapely

    if shape.geom_type.endswith("Polygon"):
        return f"an invalid polygon ({shapely.is_valid_reason(shape)})"
    return f"a {shape.geom_type}, and no polygon"


def _by_gdal(path: Path) -> tuple[Layer, Sequence[int]]:
    import pyogrio.raw
    import shapely
    from rasterio.crs import CRS

    if not start_of(path).startswith(_STARTS[path.suffix.lower()]):
        raise ShoalError(f"is not what its extension {path.suffix} says")
    POLYGON_BYTES.check(path.stat().st_size)
    with warnings.catch_warnings(action="ignore"):  # about measures and heights, which are not used
        names = [str(name) for name, geometry in pyogrio.list_layers(path.absolute()) if geometry]
        if len(names) != 1:
            raise ShoalError(f"has {len(names)} layers ({listing(names)}). Save the polygons as a file of their own")
        described, numbers, geometries, columns = pyogrio.raw.read(path.absolute(), layer=names[0], return_fids=True)
    crs = CRS.from_user_input(described["crs"]) if described["crs"] else None
    is_defined = crs and (crs.is_projected or crs.is_geographic) and "Undefined" not in described["crs"]
    attributes = {str(key): column.tolist() for key, column in zip(described["fields"], columns, strict=True)}
    return Layer(shapely.from_wkb(geometries), attributes, crs if is_defined else None), numbers.tolist()


def _geojson(content: Mapping[str, Any]) -> tuple[Layer, Sequence[int]]:
    """Not through GDAL, which would follow a link to a coordinate system."""
    from rasterio.crs import CRS
    from shapely.geometry import shape

    features = content.get("features", [content if "geometry" in content else {"geometry": content}])
    shapes = np.array([one["geometry"] and shape(one["geometry"]) for one in features], dtype=object)
    properties = [one.get("properties") or {} for one in features]
    attributes = {key: [own.get(key) for own in properties] for key in dict.fromkeys(k for p in properties for k in p)}
    declared = str((content.get("crs") or {}).get("properties", {}).get("name", "CRS84" * ("crs" not in content)))
    code = re.search(r"EPSG:[\d.]*:?(\d{4,5})$|CRS84$", declared, re.IGNORECASE)
    return Layer(shapes, attributes, code and CRS.from_epsg(int(code[1] or 4326))), range(len(features))
