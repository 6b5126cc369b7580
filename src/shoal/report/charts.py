"""Draws figures as SVG pictures, at a width that a phone can show."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from shoal.progress import printable

Saved = Mapping[str, Any]

INK, GREY = "#1d6f99", "#8a96a1"
WIDTH = 4.4  # inches
STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",  # the browser's fonts have every script
    "svg.hashsalt": "shoal",
    "text.parse_math": False,  # a user's $ stays a $
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
}
NAMED_JOINTS = 5
LABELLED = 24  # classes, up to which a confusion matrix names them


def drawn(figure: Saved) -> str:
    """As the address of an image, in which nothing can run."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # about glyphs that its font lacks
        canvas = Figure(figsize=(WIDTH, 3.2), layout="constrained")
        _DRAWERS[figure["type"]](canvas.add_subplot(), figure)
        buffer = io.BytesIO()
        canvas.savefig(buffer, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _plot(axes: Axes, figure: Saved) -> None:
    (x_name, x), (y_name, y) = figure["axes"].items()
    if figure["joined"]:
        axes.plot(x, y, color=INK, linewidth=2, clip_on=False)
    else:
        axes.plot(x, y, "o", color=INK, markersize=3.5, markeredgewidth=0, alpha=0.6 if len(x) < 400 else 0.3)
    if figure["guide"] == "zero":
        axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
    else:
        axes.plot(*[[min(x), max(x)]] * 2, color=GREY, linewidth=1, linestyle="--")
    axes.set(xlabel=_label(x_name, 50), ylabel=_label(y_name, 40))


def _progress(axes: Axes, figure: Saved) -> None:
    seconds, scores = np.transpose(figure["history"])
    axes.step(seconds, scores, "o-", where="post", color=INK, markersize=3)
    if scores.max() > 20 * scores.min() > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.set(xlabel="seconds", ylabel=f"validation {figure['metric']}", xlim=(0, None))


def _confusion(axes: Axes, figure: Saved) -> None:
    classes = [_label(name, 14) for name in figure["classes"]]
    counts = np.zeros((len(classes),) * 2)
    for truth, guess, count in figure["cells"]:
        counts[truth, guess] = count
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    _resize(axes, 2.6 if len(classes) < 4 else WIDTH)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) > LABELLED:
        axes.set(xticks=[], yticks=[], ylabel=f"true ({len(classes)} classes, in order of their names)")
        return
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(classes)) > 30 else {}
    axes.set_xticks(range(len(classes)), classes, **slanted)  # type: ignore[arg-type]
    axes.set_yticks(range(len(classes)), classes)
    for truth, guess, count in figure["cells"]:
        text = f"{count:,}" if counts.max() < 1000 else f"{shares[truth, guess]:.{int(len(classes) < 7)}%}"
        colour = "white" if shares[truth, guess] > 0.55 else "black"
        axes.text(guess, truth, text, ha="center", va="center", color=colour, size=9 if len(classes) < 13 else 6)


def _body_map(axes: Axes, figure: Saved) -> None:
    places, values = np.array(figure["places"]), np.array(figure["values"])
    _resize(axes, 3.8)
    axes.add_collection(LineCollection(list(places[np.array(figure["bones"])]), colors=GREY, zorder=1))
    sizes = (25 + 150 * values / (figure["top"] or 1)) * min(1.0, 30 / len(values))
    dots = axes.scatter(
        places[:, 0], places[:, 1], sizes, values, cmap="YlOrRd", vmin=0, vmax=figure["top"], edgecolors=GREY
    )
    axes.figure.colorbar(dots, shrink=0.6)
    for rank, joint in enumerate(np.argsort(-values, kind="stable")[:NAMED_JOINTS]):
        side = 1 if places[joint, 0] >= places[:, 0].mean() else -1
        style: Any = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", "va": "center", "size": 8}
        name = _label(figure["joints"][joint].replace("_", " "), 18)
        axes.annotate(name, places[joint], (14 * side, 5 * (-1) ** rank), **style)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    axes.set_axis_off()


def _timeline(axes: Axes, figure: Saved) -> None:
    rows = [_label(name, 18) for name in figure["rows"]]
    _resize(axes, max(1.9, 0.8 + 0.14 * len(rows)))
    extent = (0, 100, len(rows) - 0.5, -0.5)
    image = axes.imshow(figure["values"], cmap="YlOrRd", aspect="auto", extent=extent, interpolation="nearest")
    axes.figure.colorbar(image, shrink=0.6)
    axes.set_yticks(range(len(rows)), rows, size=8)
    axes.set_xlabel("% of the recording")


def _spans(axes: Axes, figure: Saved) -> None:
    labels = list(dict.fromkeys(label for spans in figure["rows"].values() for *_, label in spans))
    _resize(axes, 1.4 + 0.2 * ceil(min(len(labels), LABELLED) / 3))
    for number, label in enumerate(labels):
        for row, spans in enumerate(figure["rows"].values()):
            bars = [(start, end - start) for start, end, own in spans if own == label]
            named = _label(label, 14).lstrip("_") if row == 0 and number < LABELLED else None
            colour = matplotlib.colormaps["tab20"]((2 * number + number // 10) % 20)
            axes.broken_barh(bars, (row - 0.4, 0.8), color=colour, linewidth=0, label=named)
    axes.set_yticks(range(len(figure["rows"])), list(figure["rows"]))
    axes.set(xlabel="seconds", ylim=(len(figure["rows"]) - 0.5, -0.5))
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)


def _resize(axes: Axes, height: float) -> None:
    assert isinstance(axes.figure, Figure)
    axes.figure.set_figheight(height)


def _label(text: str, most: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= most else f"{line[: most - 1]}\u2026"


_DRAWERS: dict[str, Callable[[Axes, Saved], None]] = {
    "plot": _plot,
    "progress": _progress,
    "confusion": _confusion,
    "figure": _body_map,
    "timeline": _timeline,
    "spans": _spans,
}
