"""How much ground pixels cover."""

import numpy as np
from numpy.typing import NDArray

from shoal.data.segmentation.rasters import EARTH_RADIUS, Header, Window, reprojected

SAMPLES = 33  # along each side of a scene, between which a pixel's area is interpolated
ECCENTRICITY_SQUARED = 0.00669437999014  # WGS 84's
FAITHFUL = 0.01  # a projection whose areas are this near the truth keeps its own, as a GIS shows them
HECTARE = 1e4  # square metres


class Hectares:
    """Of each pixel of an image that `is_on_map`."""

    def __init__(self, header: Header) -> None:
        self.rows, self.columns = np.linspace(0, header.height, SAMPLES), np.linspace(0, header.width, SAMPLES)
        x, y = np.meshgrid(self.columns, self.rows)
        steps = [(x - 0.5, y), (x + 0.5, y), (x, y - 0.5), (x, y + 0.5)]
        points = np.stack([np.stack(header.transform_of(header.whole) @ step, axis=-1) for step in steps])
        radians = np.radians(reprojected(points.reshape(-1, 2), header.crs, "EPSG:4326")).reshape(points.shape)
        across, down = ((radians[after] - radians[after - 1] + np.pi) % (2 * np.pi) - np.pi for after in (1, 3))
        latitudes = radians[..., 1].mean(axis=0)
        # The ellipsoid's area element: M N cos(latitude), with M and N its two radii of curvature.
        element = (1 - ECCENTRICITY_SQUARED) / (1 - ECCENTRICITY_SQUARED * np.sin(latitudes) ** 2) ** 2
        spanned = np.abs(across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0])
        self.sampled = np.nan_to_num(EARTH_RADIUS**2 * element * np.abs(np.cos(latitudes)) * spanned / HECTARE)
        self.each: float | None = None  # if all are the same
        if header.crs.is_projected and header.pixel_size:
            nominal = header.pixel_size.side**2 / HECTARE
            if not self.sampled.any() or np.abs(self.sampled / nominal - 1).max() < FAITHFUL:
                self.each = nominal

    def at(self, rows: NDArray[np.float64], columns: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each point."""
        if self.each:
            return np.full(len(rows), self.each)
        return np.asarray(((_weights(rows, self.rows) @ self.sampled) * _weights(columns, self.columns)).sum(axis=1))

    def by_label(self, labels: NDArray[np.uint8], window: Window) -> NDArray[np.float64]:
        """(256,): the hectares that each number covers in a window."""
        if self.each:
            return np.asarray(self.each * np.bincount(labels.ravel(), minlength=256))
        rows, columns = (np.arange(part.start, part.stop) + 0.5 for part in window.slices)
        areas = _weights(rows, self.rows) @ self.sampled @ _weights(columns, self.columns).T
        return np.bincount(labels.ravel(), areas.ravel(), minlength=256).astype(np.float64)


def _weights(places: NDArray[np.float64], samples: NDArray[np.float64]) -> NDArray[np.float64]:
    """(places, samples), of linear interpolation."""
    return np.asarray(np.maximum(0, 1 - np.abs(places[:, None] - samples) / samples[1]))
