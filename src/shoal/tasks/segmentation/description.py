"""What `inspect` shows of the images' bands, their place on the map, and what is not read."""

import numpy as np

from shoal.data.images.bands import Band
from shoal.data.images.dataset import ImageSet
from shoal.data.images.pairs import unused_folders
from shoal.data.images.scan import pooled
from shoal.errors import listing


def declared_lines(images: ImageSet) -> list[str]:
    layout = images.layout
    ranges = pooled(np.array([item.moments for item in images.items]))[:, 3:].tolist()
    bands = [_band(number, band, *ranges[number]) for number, band in enumerate(layout.wanted)]
    facts = {
        "Bands": listing(bands, 30),
        "Pixel size": f"{layout.pixel_size:.4g} {layout.pixel_unit}" if layout.pixel_size else "",
        "CRS": listing(layout.crs),
        "No data": listing(images.no_data),
        "Folders that are not used": listing(unused_folders(images.source, images.pairs), 30),
    }
    return [f"{title}: {fact}" for title, fact in facts.items() if fact]


def _band(number: int, band: Band, least: float, greatest: float) -> str:
    low, high = sorted(value * band.scale + band.offset for value in (least, greatest))
    measured = f"{low:.5g} to {high:.5g} {band.unit}".strip()
    scaling = f", stored with {band.scaling}" if band.is_scaled else ""
    return f"{band.name or band.colour or number + 1} ({measured}{scaling})"
