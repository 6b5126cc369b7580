"""Drawn gestures, for a demo that needs no data and no download."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from shoal.data.video.decoding import Picture

GESTURES = ("raise", "lower", "wave", "circle", "open")
PEOPLE, TAKES = 10, 3
SIDE = 96


def write_demo(folder: Path) -> str:
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["path,label,signer"]
    for person in range(PEOPLE):
        for name in GESTURES:
            for take in range(TAKES):
                file = f"person{person}_{name}_{take}.mp4"
                write_clip(folder / file, gesture(name, rng, person))
                rows.append(f"{file},{name},person{person}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return (
        f"{len(rows) - 1} synthetic gestures, for a tiny backbone that is trained from scratch. "
        "The score says nothing about real signs."
    )


def gesture(name: str, rng: np.random.Generator, person: int = 0) -> list[Picture]:
    """A figure who moves one hand. The person decides the colours."""
    wall, shirt, skin = (
        np.random.default_rng(person).integers([[70], [0], [170]], [[130], [60], [230]], (3, 3)).tolist()
    )
    x, y = rng.uniform(-4, 4, 2) + SIDE / 2
    reach, frames = rng.uniform(16, 24), []
    for time in np.linspace(0, 1, rng.integers(14, 28)):
        turn = np.exp(2j * np.pi * time)
        ways = {"raise": 1j - 2j * time, "lower": 2j * time - 1j, "wave": (turn**2).imag, "circle": turn, "open": 0}
        hand = complex(x - 14, y + 10) + reach * ways[name]
        size = 3 + 8 * time if name == "open" else 6
        image = Image.new("RGB", (SIDE, SIDE), tuple(wall))
        draw = ImageDraw.Draw(image)
        draw.rounded_rectangle([x - 16, y - 8, x + 16, SIDE + 9], 8, tuple(shirt))
        draw.circle((x, y - 20), 10, tuple(skin))
        draw.line([x - 14, y - 2, hand.real, hand.imag], tuple(shirt), 6)
        draw.circle((hand.real, hand.imag), size, tuple(skin))
        frames.append(np.asarray(image))
    return frames


def write_clip(path: Path, frames: Iterable[Picture]) -> None:
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=SIDE, height=SIDE, bit_rate=400_000)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
