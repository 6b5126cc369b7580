"""Small files that describe vast arrays. Each must be refused from its description."""

import json
import struct
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rasterio
from scenes import GRID

import shoal
from shoal import ShoalError, limits
from shoal.data.segmentation.formats import open_raster
from shoal.data.skeleton.formats import read_recording
from shoal.data.spreadsheets import read_table
from shoal.data.video.decoding import read_footage
from shoal.targets.classes import Classes
from shoal.tasks.video.demo import gesture, write_clip


def sparse_tiff(path, height, width, count=1, **profile):
    profile = profile or {"tiled": True, "blockxsize": 1024, "blockysize": 1024}
    shape = {"height": height, "width": width, "count": count, "dtype": "uint16", "transform": GRID}
    rasterio.open(path, "w", "GTiff", sparse_ok=True, bigtiff="yes", compress="deflate", **shape, **profile).close()
    return path


def empty_png(path, side):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b""))
    return path


def zeros_npz(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book, book.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (400_000, 25, 3)}
        )
        for _ in range(240):
            member.write(bytes(1_000_000))
    return path


def stray_cell(path):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.active["XFD1048576"] = "oops"
    book.save(path)
    return path


def written(path, text):
    path.write_text(text)
    return path


def image(path):
    with open_raster(path) as raster:
        return raster.header


def recording(path):
    return read_recording(path, path.name)


LONG_ROWS = "frame,joint,x,y\n" + "".join(f"{9 * n},{n % 500},1,2\n" for n in range(5000))
CASES = {
    "pixels": (image, lambda path: sparse_tiff(path, 100_000, 100_000), ".tif", "10,000,000,000 pixels"),
    "side": (image, lambda path: sparse_tiff(path, 16, 900_000), ".tif", "pixels on a side"),
    "bands": (image, lambda path: sparse_tiff(path, 16, 16, 600), ".tif", "600 bands"),
    "strip": (image, lambda path: sparse_tiff(path, 40_000, 40_000, blockysize=40_000), ".tif", "in one strip"),
    "png": (image, lambda path: empty_png(path, 60_000), ".png", "save it as a TIFF"),
    "npz": (recording, zeros_npz, ".npz", "unpacked, it has 240"),
    "joints": (recording, lambda path: written(path, json.dumps([[[1, 2]] * 601])), ".json", "601 joints"),
    "gaps": (recording, lambda p: written(p, json.dumps([[[1, 2, 3]] * 600] + [None] * 99_999)), ".json", "positions"),
    "long": (recording, lambda path: written(path, LONG_ROWS), ".csv", "joint positions"),
    "frames": (recording, lambda path: written(path, "999999999\n0\n"), ".skeleton", "999,999,999 frames"),
    "nesting": (recording, lambda path: written(path, '{"a": "[\\"", "b":' + "[" * 10**5), ".json", "100,001 levels"),
    "columns": (read_table, lambda path: written(path, ("1," * 99_999 + "1\n") * 3), ".csv", "100,000 columns"),
    "worksheet": (read_table, stray_cell, ".xlsx", "delete stray cells"),
    "parquet": (read_table, lambda p: pd.DataFrame(np.eye(1, 5001)).to_parquet(p) or p, ".parquet", "5,001 columns"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_before_its_memory_is_spent(tmp_path, case):
    read, write, suffix, message = CASES[case]
    path = write(tmp_path / f"vast{suffix}")
    tracemalloc.start()
    try:
        with pytest.raises(ShoalError, match=message) as refusal:
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert path.name in str(refusal.value)


def test_a_whole_sentinel_2_scene_is_ordinary_input(tmp_path):
    assert len(image(sparse_tiff(tmp_path / "a.tif", 10_980, 10_980, 13)).bands) == 13
    assert image(empty_png(tmp_path / "a.png", 10_980)).width == 10_980


@pytest.mark.parametrize(("name", "message"), [("FRAMES", "frames, and at most 9"), ("FRAME_PIXELS", "in a frame")])
def test_a_clip_past_a_limit_is_refused(tmp_path, monkeypatch, name, message):
    write_clip(tmp_path / "a.mp4", gesture("wave", np.random.default_rng(0)))
    monkeypatch.setattr(f"shoal.data.video.decoding.{name}", getattr(limits, name)._replace(most=9))
    with pytest.raises(ShoalError, match=message):
        read_footage(tmp_path / "a.mp4", "a.mp4", 4, 32)


def test_too_many_classes_are_refused():
    with pytest.raises(ShoalError, match="5,001 classes"):
        Classes(list(map(str, range(5001))))
    with pytest.raises(ShoalError, match="1,001 classes"):
        shoal.inspect(pd.DataFrame({"x": np.sin(range(9000)), "y": [f"c{n % 1001}" for n in range(9000)]}), target="y")


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text()
    stated = [limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert len(stated) > 10
    assert [limit for limit in stated if f"| {limit.most:,} " not in page] == []
