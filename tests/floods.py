"""A small flood on the map, in the forms that an analyst has it."""

import json

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.features import shapes
from rasterio.warp import transform_geom
from scenes import GRID, write_geotiff

UTM = "EPSG:32634"


def flood(seed, side=96):
    """Optical bands that show little, radar that shows the water, and the water. Its edges lie on even pixels."""
    rng = np.random.default_rng(seed)
    water = (rng.random((side // 8, side // 8)) < 0.35).repeat(8, axis=0).repeat(8, axis=1)
    optical = rng.integers(900, 1100, (side, side, 3)).astype(np.uint16)
    return optical, (np.where(water, -22, -8) + rng.normal(0, 1, water.shape)).astype(np.float32), water


def write_sources(folder, seed, side=96, name="a"):
    """The radar has pixels of 20 m, and reaches past the optical image."""
    optical, radar, water = flood(seed, side)
    grid = GRID * rasterio.Affine.translation(0, 2 * side * seed)
    write_geotiff(folder / f"images/{name}.tif", optical, grid)
    wider = grid * rasterio.Affine.translation(-4, -4) * rasterio.Affine.scale(2)
    write_geotiff(folder / f"images_radar/{name}.tif", np.pad(radar[::2, ::2], 2, mode="edge"), wider)
    return water, grid


def outlines(inside, grid=GRID):
    return [shapely.geometry.shape(one) for one, _ in shapes(inside.astype(np.uint8), inside, transform=grid)]


def write_layer(path, polygons, crs=UTM, **attributes):
    """`polygons` are in UTM, and are saved in `crs`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if crs not in (UTM, None):
        polygons = [shapely.geometry.shape(transform_geom(UTM, crs, one)) for one in polygons]
    columns = [np.array(values, dtype=object if isinstance(values[0], str) else None) for values in attributes.values()]
    pyogrio.raw.write(path, shapely.to_wkb(polygons), columns, list(attributes), crs=crs, geometry_type="Polygon")
    return path


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_job(folder):
    """The files that docs/segmentation.md names."""
    water, grid = write_sources(folder / "floods", 0, 192, "may")
    drawn = np.zeros_like(water)
    drawn[:160, :160] = True
    write_layer(folder / "floods/masks/may.gpkg", outlines(water & drawn, grid), "EPSG:4326")
    write_layer(folder / "drawn.gpkg", outlines(drawn, grid))
    for seed, name in ((1, "june"), (2, "july")):
        water, grid = write_sources(folder / "new", seed, name=name)
        write_layer(folder / f"new/masks/{name}.gpkg", outlines(water, grid))
    return folder
