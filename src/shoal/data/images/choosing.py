"""Chooses the layout of a set of training images: what most of them declare."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median, median_low
from typing import TypeVar

from shoal.data.images.bands import Band, are_named
from shoal.data.images.layout import PHOTO_SIDE, Layout, shown_bands, side_of
from shoal.data.images.places import crs_name
from shoal.data.images.rasters import Header
from shoal.data.images.surveys import Survey, certain_fills
from shoal.errors import BadFile

Value = TypeVar("Value", bound=Hashable)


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


def _commonest(values: Iterable[Value]) -> Value:
    return Counter(values).most_common(1)[0][0]
