"""The bands, units and pixel size that a model's images share: choosing them, and bringing any image to them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap
from math import log, sqrt
from statistics import median, median_low
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.segmentation.alignment import aligned, check_alignment
from shoal.data.segmentation.rasters import (
    PRIMARIES,
    RGB,
    Band,
    Header,
    Pixels,
    Raster,
    Window,
    are_named,
    are_numbered,
    crs_name,
    is_number,
    on_one_grid,
    unit_factor,
    without_data,
)
from shoal.data.segmentation.scenes import MAIN
from shoal.data.segmentation.surveys import Survey, certain_fills, fill_question, lies_far_out, survey_of
from shoal.errors import BadFile, listing

PHOTO_SIDE = 512  # larger photos are shrunk to about this many pixels squared
SAME_SIZE = 1.05  # pixel sizes within this factor are not worth the blur of resampling
COARSEST, FINEST = 8, 32  # times the training pixel size, that an image is resampled from
OTHER_MAGNITUDE = 10.0

Ranges = Sequence[Sequence[float]]  # each band's least and greatest training value


class Conversion(NamedTuple):
    """For each of the model's bands: the file's band, and the gain and the shift that its values need."""

    order: list[int]
    gains: list[float]
    shifts: list[float]

    @property
    def changes_values(self) -> bool:
        return set(self.gains) != {1} or any(self.shifts)


@dataclass(frozen=True)
class Layout:
    """A model whose file has no `declared` was trained on stored values by position, and is given those."""

    bands: int
    dtype: str
    photo_sides: tuple[float, float] | None = None  # the median and largest side, if trained on large photos
    declared: Sequence[Mapping[str, Any]] = ()  # the fields of each Band
    level: float = 0.0  # the order of magnitude of the values
    pixel_size: float | None = None
    pixel_unit: str = ""
    crs: Sequence[str] = ()
    nodata: float | None = None  # the user's --nodata
    fills: Sequence[float] = ()  # values that can only mean no data
    source: str = MAIN  # the name of the one that all this describes, and whose grid a mask has
    further: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the other sources' layouts, by name

    @cached_property
    def others(self) -> dict[str, Layout]:
        return {name: Layout(**fields).with_nodata(self.nodata) for name, fields in self.further.items()}

    @property
    def source_names(self) -> list[str]:
        return [self.source, *self.further]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each source's bands lie among those that `read` gives."""
        ends = accumulate((layout.bands for layout in (self, *self.others.values())), initial=0)
        return dict(zip(self.source_names, starmap(slice, pairwise(ends)), strict=True))

    @cached_property
    def all_bands(self) -> list[Band]:
        """Of every source, and named after it if there are several."""
        if not self.further:
            return self.wanted
        return [
            band._replace(name=f"{source} {band.name or number}" if layout.bands > 1 else source)
            for source, layout in {self.source: self, **self.others}.items()
            for number, band in enumerate(layout.wanted, start=1)
        ]

    def with_nodata(self, nodata: float | None) -> Layout:
        return self if nodata is None else replace(self, nodata=nodata)

    @cached_property
    def wanted(self) -> list[Band]:
        return [Band(**fields) for fields in self.declared] or [Band()] * self.bands

    def order(self, header: Header) -> list[int]:
        """Which of the file's bands each of the model's is: by name, else by colour, else by position."""
        given = self._shown_bands(header)
        count = len(given) - (header.alpha and len(given) != self.bands)
        keys, wanted = [band.key for band in given], [band.key for band in self.wanted]
        has_names = all(wanted) and are_numbered(given) == are_numbered(self.wanted)
        if has_names and any(key not in ("", name) for key, name in zip(keys, wanted, strict=False)):
            return self._by_name(header, keys)
        if has_names and keys[: self.bands] == wanted:
            return list(range(self.bands))
        if (count, self.bands) == (1, 3) and not any(wanted):
            return [0, 0, 0]
        if count != self.bands:
            names = f": {listing([band.name for band in self.wanted], 20)}" if all(wanted) else ""
            raise BadFile(f"{header.name}: has {count} band(s), where {self.bands} are needed{names}")
        colours, needed = [band.colour for band in given[:count]], [band.colour for band in self.wanted]
        if sorted(colours[:3]) == sorted(needed[:3]) == sorted(PRIMARIES):
            return [*map(colours.index, needed[:3]), *range(3, count)]
        return list(range(count))

    def conversion(self, raster: Raster) -> Conversion:
        header = raster.header
        order = self.order(header)
        shown = self._shown_bands(header)
        given = [shown[index] if self.declared else Band() for index in order]
        factors = [self._unit_factor(header, own, wanted) for own, wanted in zip(given, self.wanted, strict=True)]
        sides_scaled = sum(any(band.is_scaled for band in side) for side in (given, self.wanted))
        if not sides_scaled and set(factors) == {1}:
            return Conversion(order, [self._depth_gain(header)] * self.bands, [0.0] * self.bands)
        bands = list(zip(given, factors, self.wanted, strict=True))
        gains = [own.scale * factor / wanted.scale for own, factor, wanted in bands]
        shifts = [(own.offset * factor - wanted.offset) / wanted.scale for own, factor, wanted in bands]
        conversion = Conversion(order, gains, shifts)
        return self._plausible(raster, conversion) if sides_scaled == 1 else conversion

    def check(self, raster: Raster, ranges: Ranges | None) -> None:
        """Refuses what can't be converted and, given the training `ranges`, what may be an undeclared fill."""
        self.reduction(raster.header)
        for name, layout in self.others.items():
            check_alignment(raster.others[name].header, raster.header)
            layout.check(raster.others[name], ranges and ranges[self.spans[name]])
        ranges = ranges and ranges[: self.bands]
        conversion = self.conversion(raster)
        outlier = survey_of(raster, self.nodata).outlier if ranges else None
        if ranges and outlier is not None:
            converted = outlier * conversion.gains[0] + conversion.shifts[0]
            if lies_far_out(converted, float(np.min(ranges)), float(np.max(ranges))):
                raise fill_question(outlier, [raster.header.name])

    def stored_dtype(self, raster: Raster) -> str:
        """The file's own type if `read` can keep it; otherwise float32."""
        dtypes = {self._stored_dtype(raster.header, self.conversion(raster))}
        for name, layout in self.others.items():
            other = raster.others[name]
            dtypes.add(layout.stored_dtype(other) if on_one_grid(other.header, raster.header) else "float32")
        return dtypes.pop() if len(dtypes) == 1 else "float32"

    def read(self, raster: Raster, window: Window) -> Pixels:
        """(height, width, bands), with NaN in every band of a pixel that has no data in some source."""
        parts = [self._read_own(raster, window)]
        for name, layout in self.others.items():
            other = raster.others[name]
            parts.append(aligned(partial(layout.read, other), layout.bands, other.header, raster.header, window))
        if len(parts) == 1:
            return parts[0]
        pixels = np.concatenate(parts, axis=-1, dtype=self.stored_dtype(raster))
        if holes := [np.isnan(part[..., 0]) for part in parts if part.dtype.kind == "f"]:
            pixels[np.any(holes, axis=0)] = np.nan
        return pixels

    def _read_own(self, raster: Raster, window: Window) -> Pixels:
        header, conversion = raster.header, self.conversion(raster)
        shown = self._shown(header, raster.read(window))
        values = shown if conversion.order == list(range(shown.shape[-1])) else shown[..., conversion.order]
        if self._stored_dtype(header, conversion) != "float32":
            return values
        with np.errstate(over="ignore"):
            pixels = values.astype(np.float32)
            missing = ~is_number(pixels).all(axis=-1)
            if conversion.changes_values:
                pixels *= np.array(conversion.gains, dtype=np.float32)
                pixels += np.array(conversion.shifts, dtype=np.float32)
        for fill in self._fills_in(header):
            missing |= without_data(values == fill, fill, header.dtype)
        if self._has_transparency(header, conversion):
            missing |= shown[..., -1] == 0
        if (declared := raster.declared_missing(window)) is not None:
            missing |= declared
        pixels[missing] = np.nan
        return pixels

    def reduction(self, header: Header) -> float:
        """By how much an image is shrunk before the network sees it; under 1, it is enlarged.

        A photo shows a whole view at any size, so it is fitted to PHOTO_SIDE. A map, or a mosaic far
        larger than any training photo, shows more ground instead, so it keeps the training scale.
        """
        if self.photo_sides is None:
            return self._to_pixel_size(header)
        usual, largest = self.photo_sides
        is_map = (header.place is not None and not header.is_picture) or side_of(header) > 6 * largest
        return max(1.0, (usual if is_map else side_of(header)) / PHOTO_SIDE)

    def _to_pixel_size(self, header: Header) -> float:
        if self.pixel_size is None or header.pixel_size is None:
            return 1.0
        ratio = self.pixel_size / header.pixel_size.side
        if 1 / SAME_SIZE < ratio < SAME_SIZE:
            return 1.0
        if header.pixel_size.unit != self.pixel_unit:
            raise BadFile(
                f"{header.name}: has pixels of {header.pixel_size}, and the training images of {self.pixel_size:.4g} "
                f"{self.pixel_unit}. Give those in map units a coordinate system, such as a .prj file beside them"
            )
        if not 1 / COARSEST <= ratio <= FINEST:
            raise BadFile(
                f"{header.name}: has pixels of {header.pixel_size}, too far from the training images' "
                f"{self.pixel_size:.4g} {self.pixel_unit}. Resample it, or correct its georeferencing"
            )
        return ratio

    def _by_name(self, header: Header, keys: list[str]) -> list[int]:
        if lacking := [band.name for band in self.wanted if keys.count(band.key) != 1]:
            found = listing([band.name or "(no name)" for band in header.bands], 20)
            raise BadFile(
                f"{header.name}: needs one band named {listing(lacking, 20)}, and its bands are {found}. "
                "Add what is missing, or give its bands the training images' names"
            )
        return [keys.index(band.key) for band in self.wanted]

    def _unit_factor(self, header: Header, own: Band, wanted: Band) -> float:
        factor = unit_factor(own.unit, wanted.unit)
        if factor is None:
            band = f"the band {own.name}" if own.name else "a band"
            raise BadFile(f"{header.name}: has {band} in {own.unit}, where {wanted.unit} is needed. Convert it")
        return factor

    def _depth_gain(self, header: Header) -> float:
        """A 16-bit picture among 8-bit ones is scaled as a viewer would, and the other way round."""
        dtype = "uint8" if self._has_colour_table(header) else header.dtype
        return {("uint16", "uint8"): 1 / 257, ("uint8", "uint16"): 257.0}.get((dtype, self.dtype), 1.0)

    def _plausible(self, raster: Raster, conversion: Conversion) -> Conversion:
        """Where only one side declares a scale, the other holds measurements, or else counts whose scale was lost."""
        stored = raster.glimpse[:, conversion.order] if not raster.header.colour_table else np.zeros((0, 1))
        stored = stored[stored.any(axis=1) & ~np.isin(stored, self._fills_in(raster.header)).any(axis=1)]
        if stored.size == 0 or not self.level:
            return conversion
        distance = self._distance(stored * conversion.gains + conversion.shifts)
        if distance < max(log(OTHER_MAGNITUDE), self._distance(stored)):
            return conversion
        if not any(conversion.shifts):
            return conversion._replace(gains=[1.0] * self.bands)
        own = raster.header.bands[conversion.order[0]]
        raise BadFile(
            f"{raster.header.name}: declares {own.scaling}, and the training images {self.wanted[0].scaling}, so "
            "their values can't be compared. Declare both in all files (gdal_edit -scale -offset), or convert this one"
        )

    def _distance(self, values: NDArray[Any]) -> float:
        """From the training values' order of magnitude."""
        return abs(log(max(1e-30, np.quantile(np.abs(values), 0.9)) / self.level))

    def _stored_dtype(self, header: Header, conversion: Conversion) -> str:
        may_have_holes = header.masked or self._has_transparency(header, conversion) or self._fills_in(header)
        is_exact = header.dtype in ("uint8", "uint16", "int16") and not conversion.changes_values
        return header.dtype if is_exact and not may_have_holes else "float32"

    def _fills_in(self, header: Header) -> list[float]:
        """Those that its type can hold."""
        fills = [] if header.dtype.startswith("uint") else list(self.fills)
        return fills if self.nodata is None else [*fills, self.nodata]

    def _has_transparency(self, header: Header, conversion: Conversion) -> bool:
        return header.alpha and len(self._shown_bands(header)) - 1 not in conversion.order

    def _has_colour_table(self, header: Header) -> bool:
        return bool(header.colour_table) and (bool(self.declared) or self.bands != len(header.bands))

    def _shown_bands(self, header: Header) -> Sequence[Band]:
        return shown_bands(header) if self._has_colour_table(header) else header.bands

    def _shown(self, header: Header, stored: Pixels) -> Pixels:
        if not self._has_colour_table(header):
            return stored
        colours = np.array(list(header.colour_table.values()), dtype=np.uint8)[:, : 1 if _is_grey(header) else 3]
        return np.dstack([colours.take(stored[..., 0], axis=0, mode="clip"), stored[..., 1:]])


def shown_bands(header: Header) -> Sequence[Band]:
    """An image with a colour table counts as its colours."""
    if not header.colour_table or _is_grey(header):
        return header.bands
    return (*RGB, *header.bands[1:])


def reduced_shape(window: Window, reduction: float) -> tuple[int, int]:
    return max(1, round(window.height / reduction)), max(1, round(window.width / reduction))


def resized(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """Averages over each new pixel's area, or interpolates to enlarge, and keeps the type."""
    if pixels.shape[:2] == shape:
        return pixels
    method = Image.Resampling.BILINEAR if shape > pixels.shape[:2] else Image.Resampling.BOX
    if pixels.dtype == np.uint8 and pixels.shape[-1] == 3:
        return np.asarray(Image.fromarray(pixels).resize(shape[::-1], method))
    planes = [Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, -1, 0)]
    small = np.stack([np.asarray(plane.resize(shape[::-1], method)) for plane in planes], axis=-1)
    return small if pixels.dtype.kind == "f" else small.round().astype(pixels.dtype)


def side_of(header: Header) -> float:
    return sqrt(header.height * header.width)


def _is_grey(header: Header) -> bool:
    return all(len(set(colour)) == 1 for colour in header.colour_table.values())


def choose_layout(
    headers: Sequence[Header], surveys: Sequence[Survey], alpha_is_data: bool, may_shrink: bool
) -> Layout:
    each = [tuple(shown_bands(header)[: -1 if header.alpha and not alpha_is_data else None]) for header in headers]
    count = _commonest(map(len, each))
    if count == 1 and any(len(bands) == 3 and not are_named(bands) for bands in each):
        count = 3
    dtypes = ["uint8" if header.colour_table else header.dtype for header in headers]
    layout = Layout(
        bands=count,
        dtype="uint8" if "uint8" in dtypes else _commonest(dtypes),
        photo_sides=_photo_sides(headers) if may_shrink else None,
        declared=[band._asdict() for band in _identities([bands for bands in each if len(bands) == count])],
        fills=certain_fills(min(survey.least for survey in surveys)),
    )
    return _on_the_map(_in_usual_units(layout, headers, surveys), headers)


def _identities(each: Sequence[tuple[Band, ...]]) -> list[Band]:
    """Names and colours, in the usual order. Names that no two files share, such as dates, say nothing of a band."""
    named = [bands for bands in each if are_named(bands)]
    sets = [frozenset(band.key for band in bands) for bands in named]
    if not named or len(set(sets)) == len(named) > 2:
        return [Band(colour=colour) for colour in _commonest(tuple(band.colour for band in bands) for bands in each)]
    usual = _commonest(sets)
    alike = [bands for bands, keys in zip(named, sets, strict=True) if keys == usual]
    return list(_commonest(tuple(Band(band.name, band.colour) for band in bands) for bands in alike))


def _in_usual_units(layout: Layout, headers: Sequence[Header], surveys: Sequence[Survey]) -> Layout:
    levels: dict[tuple[Band, ...], list[float]] = {}
    for header, survey in zip(headers, surveys, strict=True):
        with suppress(BadFile):  # it is named when it is decoded
            given = [shown_bands(header)[index] for index in layout.order(header)]
            both = zip(given, layout.wanted, strict=True)
            bands = tuple(own._replace(name=wanted.name, colour=wanted.colour) for own, wanted in both)
            levels.setdefault(bands, []).append(survey.level)
    if not levels:
        return layout
    usual = max(levels, key=lambda bands: (any(band.unit for band in bands), len(levels[bands])))
    return replace(layout, declared=[band._asdict() for band in usual], level=median(levels[usual]))


def _on_the_map(layout: Layout, headers: Sequence[Header]) -> Layout:
    systems = {crs.to_wkt(): crs for header in headers if (crs := (header.place or {}).get("crs"))}
    layout = replace(layout, crs=sorted(set(map(crs_name, systems.values()))))
    sizes = [header.pixel_size for header in headers if header.pixel_size]
    if not sizes or layout.photo_sides:
        return layout
    unit = _commonest(size.unit for size in sizes)
    return replace(layout, pixel_size=median_low(size.side for size in sizes if size.unit == unit), pixel_unit=unit)


def _photo_sides(headers: Sequence[Header]) -> tuple[float, float] | None:
    sides = [side_of(header) for header in headers]
    if max(sides) <= 1.25 * PHOTO_SIDE or any(header.place or not header.is_picture for header in headers):
        return None
    look_like_photos = max(sides) > 1.25 * min(sides) or any(header.format == "JPEG" for header in headers)
    return (median(sides), max(sides)) if look_like_photos else None


def _commonest[Value: Hashable](values: Iterable[Value]) -> Value:
    return Counter(values).most_common(1)[0][0]
