"""What `predict` writes beside a mask: its probabilities, its polygons, and the hectares of each class."""

import csv
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.segmentation.areas import Hectares
from shoal.data.segmentation.coding import IGNORED, Labels
from shoal.data.segmentation.rasters import Header, Window
from shoal.data.segmentation.writing import new_geotiff, overview_factors
from shoal.files import write_csv
from shoal.outputs import is_untouched, new_output, run_output

LEVELS = 1024  # to which probabilities are rounded, so that they compress
POLYGONS_AT_ONCE = 20_000

Write = Callable[[Window, Labels, NDArray[np.float32]], None]


@contextmanager
def probability_file(path: Path, header: Header, classes: Sequence[str]) -> Iterator[Write]:
    """A band for each class, with NaN where there is no data."""
    from rasterio.enums import Resampling

    with new_output(path) as partial, new_geotiff(partial, header, len(classes), "float32", np.nan) as dataset:
        dataset.descriptions = tuple(classes)

        def write(window: Window, labels: Labels, probabilities: NDArray[np.float32]) -> None:
            rounded = np.rint(probabilities * LEVELS) / LEVELS
            rounded[:, labels == IGNORED] = np.nan
            dataset.write(rounded, window=window.ranges)

        yield write
        dataset.build_overviews(overview_factors(header, first=4), Resampling.nearest)


@contextmanager
def polygon_file(path: Path, header: Header, classes: Mapping[int, str], least: float) -> Iterator[Write]:
    """A GeoPackage of the patches of these `classes` that cover at least so many hectares."""
    import rasterio

    codes = np.zeros(IGNORED + 1, dtype=np.uint8)
    codes[list(classes)] = [number + 1 for number in classes]
    with new_output(path) as partial, tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        patches, layer = Path(folder, "patches.tif"), Path(folder, "polygons.gpkg")
        with new_geotiff(patches, header, 1, "uint8", None) as dataset:
            yield lambda window, labels, _: dataset.write(codes[labels], 1, window=window.ranges)
        with rasterio.open(patches.absolute(), driver="GTiff") as dataset:
            _polygonize(rasterio.band(dataset, 1), header, classes, least, layer.absolute(), path.stem)
        shutil.move(layer, partial)


def _polygonize(band: Any, header: Header, classes: Mapping[int, str], least: float, path: Path, name: str) -> None:
    import pyogrio.raw
    import shapely
    from rasterio.features import shapes

    hectares, transform = Hectares(header), header.transform_of(header.whole)
    options = {"layer": name, "driver": "GPKG", "geometry_type": "Polygon", "crs": header.crs.to_wkt()}

    def write(found: Sequence[tuple[Any, float]]) -> None:
        polygons = np.array([shapely.geometry.shape(outline) for outline, _ in found], dtype=object)
        columns, rows = ~transform @ tuple(shapely.get_coordinates(shapely.centroid(polygons)).T)
        areas = np.rint(shapely.area(polygons) / abs(transform.determinant)) * hectares.at(rows, columns)
        names = np.array([classes[int(code) - 1] for _, code in found], dtype=object)
        kept = areas >= least * (1 - 1e-9)
        fields = [names[kept], areas[kept].round(6)], ["class", "hectares"]
        pyogrio.raw.write(path, shapely.to_wkb(polygons[kept]), *fields, append=path.exists(), **options)

    write([])
    for found in batched(shapes(band, band), POLYGONS_AT_ONCE, strict=False):
        write(found)


def write_areas(path: Path, hectares: Mapping[str, Mapping[str, float]]) -> None:
    """By each input's name, and then by class. The rows of other inputs, which an earlier call wrote, stay."""
    rows: list[Mapping[str, Any]] = []
    if is_untouched(path):
        with path.open(newline="", encoding="utf-8") as file:
            rows += [row for row in csv.DictReader(file) if row["path"].removeprefix("'") not in hectares]
    for name, areas in hectares.items():
        rows += [{"path": name, "class": label, "hectares": float(f"{area:.8g}")} for label, area in areas.items()]
    with run_output(path) as partial:
        write_csv(partial, rows)
