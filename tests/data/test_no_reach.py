"""A data file must not make Shoal run code or open a connection. The only address used is this test's own server."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import rasterio
from PIL import EpsImagePlugin
from scenes import run_shoal, scene, write_geotiff, write_manifest

import shoal
from shoal import ShoalError
from shoal.data.skeleton.formats import read_recording
from shoal.data.video.decoding import read_footage


@pytest.fixture
def server():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}/a.tif", asked
        listening.shutdown()


def virtual_raster(address):
    return f"""<VRTDataset rasterXSize="32" rasterYSize="32"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI>
        </Metadata><VRTRasterBand dataType="Byte" band="1"><SimpleSource>
        <SourceFilename>/vsicurl/{address}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""


@pytest.mark.parametrize("way", ["itself", "mask file", "overview tag", "overview in aux.xml", "manifest"])
def test_an_image_cannot_name_a_remote_source(data, server, way):
    address, asked = server
    path = write_geotiff(data / "images/00.png", scene(0)[0])
    if way == "overview tag":
        with rasterio.open(path, "r+") as file:
            file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"/vsicurl/{address}")
    elif way == "overview in aux.xml":
        item = f'<MDI key="OVERVIEW_FILE">/vsicurl/{address}</MDI>'
        path.with_suffix(".png.aux.xml").write_text(
            f'<PAMDataset><Metadata domain="OVERVIEWS">{item}</Metadata></PAMDataset>'
        )
    elif way == "manifest":
        manifest = write_manifest(data, "group", str) / "labels.csv"
        manifest.write_text(manifest.read_text().replace("images/00.png", f"/vsicurl/{address}"))
    else:
        (path if way == "itself" else path.with_suffix(".png.msk")).write_text(virtual_raster(address))
    asked.clear()
    result = run_shoal("inspect", data, env={**os.environ, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"})
    assert (asked, "1 file(s) can't be used" in result.stderr) == ([], "overview" not in way)  # those are never read


@pytest.mark.parametrize("sidecar", ["msk", "ovr"])
def test_a_picture_with_a_world_file_cannot_name_a_remote_source(data, server, sidecar):
    address, asked = server
    (data / "images/00.pgw").write_text("10\n0\n0\n-10\n505\n995\n")
    (data / f"images/00.png.{sidecar}").write_text(virtual_raster(address))
    with pytest.raises(ShoalError, match=rf"00\.png\.{sidecar} beside it is no TIFF"):
        shoal.inspect(data)
    assert asked == []


def test_a_world_file_and_a_true_mask_file_still_count(tmp_path):
    from shoal.data.segmentation.formats import open_raster

    path = write_geotiff(tmp_path / "a.tif", scene(0)[0], transform=None, crs=None)
    (tmp_path / "a.tfw").write_text("10\n0\n0\n-10\n505\n995\n")
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as file:
        file.write_mask(~np.eye(32, dtype=bool))
    with open_raster(path) as raster:
        assert (raster.header.place["transform"].c, raster.declared_missing(raster.header.whole).sum()) == (500, 32)


def test_a_playlist_opens_no_connection(tmp_path, server):
    address, asked = server
    (tmp_path / "a.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}.ts\n#EXT-X-ENDLIST\n")
    with pytest.raises(ShoalError, match="can't be decoded"):
        read_footage(tmp_path / "a.mp4", "a.mp4", 4, 32)
    assert asked == []


def test_a_frame_that_is_postscript_is_not_run(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(EpsImagePlugin, "Ghostscript", lambda *given: runs.append(given))
    (tmp_path / "1.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\nshowpage\n")
    with pytest.raises(ShoalError, match="can't be decoded"):
        read_footage(tmp_path, "frames", 4, 32)
    assert runs == []


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_a_pickle_is_not_run(tmp_path, save):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save(tmp_path / "a", np.array([[MakesAFolder()]]))
    with pytest.raises(ShoalError, match="can't be read"):
        read_recording(next(tmp_path.iterdir()), "a")
    assert not (tmp_path / "made").exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_among_the_files_is_named_and_not_waited_for(data):
    (data / "images/00.png").unlink()
    os.mkfifo(data / "images/00.png")
    with pytest.raises(ShoalError, match=r"images/00\.png: .* a device"):
        shoal.inspect(data)
