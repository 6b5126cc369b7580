"""Brings a further source onto a scene's grid, a window at a time."""

from collections.abc import Callable
from math import ceil, floor

import numpy as np

from shoal.data.segmentation.rasters import Header, Pixels, Window, on_one_grid
from shoal.errors import BadFile

MARGIN = 3  # pixels of the source round a window, for the resampling kernel
AT_ONCE = 2**25  # values of a much finer source


def check_alignment(source: Header, grid: Header) -> None:
    if on_one_grid(source, grid):
        return
    if lacking := [header.name for header in (source, grid) if not header.is_on_map]:
        raise BadFile(
            f"{source.name}: is {source.width}x{source.height} on another grid than {grid.name} "
            f"({grid.width}x{grid.height}), and can't be aligned with it, since {lacking[0]} has no CRS"
        )
    if _cover(source, grid, grid.whole, 0) is None:
        raise BadFile(f"{source.name}: does not overlap {grid.name}, which it should show. Check the CRS of both")


def aligned(read: Callable[[Window], Pixels], bands: int, source: Header, grid: Header, window: Window) -> Pixels:
    """What `read` gives of the source, over this window of the grid. It is NaN where the source does not reach."""
    if on_one_grid(source, grid):
        return read(window)
    from rasterio.warp import Resampling, reproject

    warped = np.full((bands, *window[2:]), np.nan, dtype=np.float32)
    if (cover := _cover(source, grid, window, MARGIN)) is None:
        return np.moveaxis(warped, 0, -1)
    if cover.height * cover.width * bands > AT_ONCE and window.height > 1:
        half = window.height // 2
        halves = window._replace(height=half), window._replace(top=window.top + half, height=window.height - half)
        return np.concatenate([aligned(read, bands, source, grid, one) for one in halves])
    assert source.pixel_size and grid.pixel_size
    is_finer = source.pixel_size.side < 0.75 * grid.pixel_size.side
    reproject(
        np.ascontiguousarray(np.moveaxis(read(cover), -1, 0), dtype=np.float32),
        warped,
        src_crs=source.crs,
        src_transform=source.transform_of(cover),
        dst_crs=grid.crs,
        dst_transform=grid.transform_of(window),
        src_nodata=np.nan,
        dst_nodata=np.nan,
        resampling=Resampling.average if is_finer else Resampling.bilinear,
        XSCALE=1,  # or GDAL would size its kernel by each window's shape
        YSCALE=1,
    )
    return np.moveaxis(warped, 0, -1)


def _cover(source: Header, grid: Header, window: Window, margin: int) -> Window | None:
    """The source's pixels under a window of the grid."""
    outline = grid.outline(window, source.crs)
    columns, rows = ~source.transform_of(source.whole) @ tuple(outline.T)
    if len(outline) == 0:
        return None
    top, left = (max(0, floor(values.min() + 1e-6) - margin) for values in (rows, columns))
    bottom, right = (ceil(values.max() - 1e-6) + margin for values in (rows, columns))
    height, width = min(bottom, source.height) - top, min(right, source.width) - left
    return Window(top, left, height, width) if min(height, width) > 0 else None
