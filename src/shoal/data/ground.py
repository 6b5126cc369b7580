"""Where images lie, which of them cover the same ground, and blocks of the map to split them by."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

EARTH = "earth"  # the frame of longitudes and latitudes
FEWEST_SCENES = 5  # with less ground than this many images, each is cut into blocks
TOUCHING = 1e-3  # of the smaller one's area; neighbours share less, through rounding


@dataclass(frozen=True)
class Footprints:
    frames: Sequence[str]  # EARTH, or a name for the picture whose pixels are counted
    corners: NDArray[np.float64]  # (samples, 4, 2)

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """A number for each sample, shared by those with the very same footprint."""
        frames = np.unique(self.frames, return_inverse=True)[1]
        rows = np.column_stack([frames, self.corners.reshape(len(frames), -1).round(9)])
        return np.unique(rows, axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def overlaps(self) -> NDArray[np.intp]:
        """(pairs, 2): the places that share ground."""
        import shapely

        pairs = [np.zeros((0, 2), dtype=np.intp)]
        for places, shapes in self._shapes():
            first, second = shapely.STRtree(shapes).query(shapes)
            first, second = first[first < second], second[first < second]
            shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
            counts = shared > TOUCHING * np.minimum(shapely.area(shapes[first]), shapely.area(shapes[second]))
            pairs.append(places[np.column_stack([first, second])[counts]])
        return np.concatenate(pairs)

    def around(self, places: NDArray[np.intp]) -> NDArray[np.intp]:
        """These places, and all that overlap one."""
        return np.concatenate([places, self.overlaps[np.isin(self.overlaps, places)[:, ::-1]]])

    def scenes(self) -> float:
        """How many images it would take to cover all this ground once."""
        import shapely

        return float(len(set(self.frames))) + sum(
            shapely.union_all(shapes).area / shapely.area(shapes).mean() - 1 for _, shapes in self._shapes()
        )

    def blocks(self, samples: NDArray[np.intp], largest: float) -> list[NDArray[np.intp]]:
        """The samples, cut along the map's longer side again and again until no block has more than `largest`."""
        centres = self.corners[samples].mean(axis=1)
        steps = centres / np.ptp(self.corners[samples], axis=1).mean(axis=0)  # in images, and not in degrees
        along = steps[:, np.ptp(steps, axis=0).argmax()]
        ordered = np.sort(along)
        borders = np.flatnonzero(np.diff(ordered) > 0.05) + 1  # and not through a row that is slightly aslant
        if len(samples) <= largest or len(borders) == 0:
            return [samples]
        is_before = along < ordered[borders[np.abs(borders - len(samples) / 2).argmin()]]
        return [*self.blocks(samples[is_before], largest), *self.blocks(samples[~is_before], largest)]

    def joined(self, other: Footprints) -> Footprints:
        return Footprints([*self.frames, *other.frames], np.concatenate([self.corners, other.corners]))

    def _shapes(self) -> list[tuple[NDArray[np.intp], NDArray[Any]]]:
        """For each frame that has several places: their numbers and their polygons."""
        import shapely

        members: dict[str, list[int]] = {}
        for sample in np.unique(self.places, return_index=True)[1].tolist():
            members.setdefault(self.frames[sample], []).append(sample)
        several = [samples for samples in members.values() if len(samples) > 1]
        return [(self.places[samples], np.asarray(shapely.polygons(self.corners[samples]))) for samples in several]
