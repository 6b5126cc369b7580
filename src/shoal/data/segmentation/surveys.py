"""What an image's values show that its file does not declare: a fill value, or other units."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.data.segmentation.rasters import Raster, without_data
from shoal.errors import ShoalError, listing

USUAL_FILLS = (-9999.0, -32767.0, -32768.0, -99999.0, -999999.0, -2147483648.0)
FAR = 2.0  # times the range of all other values, that a fill lies outside it
APART = 0.05  # likewise, that a usual fill lies outside it if it is worth a question
FEWEST_FILLED = 3  # pixels of a glimpse
OTHER_UNITS = 50.0  # times larger than in the next file
LARGEST_SHARE = 10.0  # shares, such as reflectance, stay well below it


class Survey(NamedTuple):
    """Of the stored values, without the usual fills and the outlier."""

    least: float = np.inf
    greatest: float = -np.inf
    level: float = 0.0  # their order of magnitude
    has_fractions: bool = False
    outlier: float | None = None  # a value that many pixels have in all bands, far from the file's others
    usual_fills: tuple[float, ...] = ()  # those that it has


BYTES = Survey(0.0, 255.0, 128.0)  # too narrow for a value to lie far out, so they are not read for a survey


def survey_of(raster: Raster, nodata: float | None) -> Survey:
    header = raster.header
    if header.dtype == "uint8":
        return BYTES
    pixels = raster.glimpse
    if nodata is not None:
        stored = np.float32(nodata) if header.dtype == "float32" else nodata
        pixels = pixels[~without_data(pixels == stored, nodata, header.dtype)]
    fills = tuple(fill for fill in USUAL_FILLS if (pixels == fill).any())
    pixels = pixels[~np.isin(pixels, fills).any(axis=1)]
    outlier = _outlier(pixels)
    if outlier is not None:
        pixels = pixels[(pixels != outlier).any(axis=1)]
    if pixels.size == 0:
        return Survey(outlier=outlier, usual_fills=fills)
    level = float(np.quantile(np.abs(pixels), 0.9))
    return Survey(float(pixels.min()), float(pixels.max()), level, bool((pixels % 1).any()), outlier, fills)


def certain_fills(least: float) -> list[float]:
    """The usual fills that can't be measurements, where those go down to `least`."""
    return [fill for fill in USUAL_FILLS if fill < FAR * least]


def lies_far_out(value: float, least: float, greatest: float) -> bool:
    return max(least - value, value - greatest) > FAR * (greatest - least)


def fill_question(value: float, names: Sequence[str]) -> ShoalError:
    return ShoalError(
        f"{listing(names, 3)}: some pixels are {value:.10g}, far from all other values. If that marks missing data, "
        f"add --nodata {value:.10g}. If it is a measurement, give --nodata a value that no pixel has."
    )


def refuse_unknown_fills(surveys: Mapping[str, Survey]) -> None:
    """`surveys` are those of all training images, by name."""
    least = min(survey.least for survey in surveys.values())
    greatest = max(survey.greatest for survey in surveys.values())
    for value in dict.fromkeys(survey.outlier for survey in surveys.values()):
        if value is not None and least < greatest and lies_far_out(value, least, greatest):
            raise fill_question(value, [name for name, survey in surveys.items() if survey.outlier == value])
    for fill in USUAL_FILLS:
        names = [name for name, survey in surveys.items() if fill in survey.usual_fills]
        if names and FAR * least <= fill < least - APART * (greatest - least):
            raise fill_question(fill, names)


def in_other_units(surveys: Mapping[int, Survey]) -> dict[int, str]:
    """If some images hold shares and the rest far larger values, what is wrong with each of the fewer."""
    shares = [row for row, survey in surveys.items() if survey.has_fractions and survey.level < LARGEST_SHARE]
    larger = [row for row, survey in surveys.items() if survey.level >= LARGEST_SHARE]
    if not shares or not larger:
        return {}
    small, large = (float(np.median([surveys[row].level for row in rows])) for rows in (shares, larger))
    gap = min(surveys[row].level for row in larger) / max(1e-30, *(surveys[row].level for row in shares))
    if large < OTHER_UNITS * small or gap < OTHER_UNITS / 5:
        return {}
    fewer, usual = (shares, large) if len(shares) <= len(larger) else (larger, small)
    rest = f"and other images near {usual:.3g}. Save all in the same units, or declare their scale"
    return {row: f"has values near {surveys[row].level:.3g}, {rest}" for row in fewer}


def _outlier(pixels: NDArray[Any]) -> float | None:
    """Never 0, which is as often a black background."""
    for value in (pixels.min(initial=0), pixels.max(initial=0)):
        filled = (pixels == value).all(axis=1)
        if value == 0 or filled.sum() < FEWEST_FILLED:
            continue
        rest = pixels[~filled]
        if rest.size == 0 or lies_far_out(value, rest.min(), rest.max()):
            return float(value)
    return None
