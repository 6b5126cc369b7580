"""Several sources of one scene."""

import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from floods import flood, write_json, write_sources
from rasterio.warp import calculate_default_transform
from scenes import GRID, save, scene, write_geotiff

import shoal
from shoal import ShoalError
from shoal.data.segmentation import alignment
from shoal.data.segmentation.areas import Hectares
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.scenes import grouped


@pytest.mark.parametrize(
    ("paths", "masks", "scenes"),
    [
        ("images/a.png Images_S2/A.tif images-radar before/a.tif", "", ["image radar_before s2"]),
        ("images/a_B02_10m.jp2 images/a_B11_20m.jp2 images/a_b8A.jp2", "", ["b2 b8a b11"]),
        ("images_s1/a_VV.tif images_s1/a_VH.tif images_s2/a.tif", "", ["s1_vh s1_vv s2"]),
        ("imagesTr/a_0000.png imagesTr/a_0001.png", "", ["image 0001"]),
        ("images/a_0000.png images/a_0001.png", "", ["image", "image"]),
        ("images/plate_B03.png images/plate_B04.png", "masks/plate_B03.png masks/plate_B04.png", ["image", "image"]),
        ("images_2019/a.png images_2020/a.png", "masks_2019/a.png masks_2020/a.png", ["image", "image"]),
        ("images_2019/a.png images_2020/a.png", "masks/a.png", ["2019 2020"]),
        ("images/a.png images_new/b.png images_train/c.png images_test/c.png", "", ["image"] * 4),
    ],
)
def test_files_are_one_scene_only_where_a_name_tells_them_apart(paths, masks, scenes):
    paths, masks = ([Path(one) for one in re.split(r"(?<=\.\w{3}) ", text) if one] for text in (paths, masks))
    assert [" ".join(found.files) for found in grouped(paths, masks=masks)] == scenes


def read_whole(data):
    images = shoal.inspect(data, quiet=True).task.images
    with images.pairs[0].scene.opened() as raster:
        return images.layout, images.layout.read(raster, raster.header.whole), raster


@pytest.fixture
def data(tmp_path):
    water, grid = write_sources(tmp_path, 0)
    write_geotiff(tmp_path / "masks/a.tif", water.astype(np.uint8), grid)
    return tmp_path


def test_a_coarser_source_is_aligned_alike_in_any_window(data, monkeypatch):
    (layout, pixels, _), (optical, _, water) = read_whole(data), flood(0)
    assert [band.name for band in layout.all_bands] == ["image 1", "image 2", "image 3", "radar"]
    np.testing.assert_array_equal(pixels[..., :3], optical)
    assert ((pixels[..., 3] < -15) == water).mean() > 0.99
    monkeypatch.setattr(alignment, "AT_ONCE", 700)
    np.testing.assert_allclose(read_whole(data)[1], pixels, atol=1e-4)


def test_a_source_in_another_crs_lies_where_it_should_and_where_it_ends_there_is_no_data(data):
    grid, width, height = calculate_default_transform("EPSG:32634", "EPSG:4326", 48, 96, 5e5, 4e6 - 960, 5e5 + 480, 4e6)
    longitudes, latitudes = grid * np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    northings = rasterio.warp.transform("EPSG:4326", "EPSG:32634", longitudes.ravel(), latitudes.ravel())[1]
    write_geotiff(
        data / "images_radar/a.tif", np.float32(4e6 - np.reshape(northings, (height, width))), grid, "EPSG:4326"
    )
    pixels = read_whole(data)[1]
    np.testing.assert_allclose(pixels[2:-2, 20, 3], 10 * np.arange(2.5, 94), atol=0.5)
    assert np.isnan(pixels[:, 52:]).all()


@pytest.mark.parametrize(
    ("message", "write"),
    [
        ("does not overlap", lambda path: write_geotiff(path, flood(0)[1], GRID * rasterio.Affine.translation(500, 0))),
        ("has no CRS", lambda path: save(scene(0)[0], path)),
    ],
)
def test_a_source_that_cannot_be_aligned_is_named(data, message, write):
    write(data / "images_radar/a.tif")
    with pytest.raises(ShoalError, match=rf"images_radar.a\.tif: .*{message}"):
        shoal.inspect(data)


def test_the_finest_band_file_gives_the_grid(tmp_path):
    optical, _, water = flood(0)
    write_geotiff(tmp_path / "images/T34_B01.tif", optical[::6, ::6, 0], GRID * rasterio.Affine.scale(6))
    write_geotiff(tmp_path / "images/T34_B03.tif", optical[..., 1])
    write_geotiff(tmp_path / "masks/T34.tif", water.astype(np.uint8))
    layout, pixels, _ = read_whole(tmp_path)
    assert (layout.source_names, pixels.shape) == (["b3", "b1"], (96, 96, 2))


def test_a_manifest_names_its_sources_and_a_row_that_lacks_one(tmp_path):
    rows = ["Path,Path Before,path_note,mask"]
    for number in range(7):
        image, water = scene(number)
        save(image, tmp_path / f"{number}.png")
        save(water, tmp_path / f"m{number}.png")
        rows.append(f"{number}.png,{f'{number - 1}.png' if number else ''},dry,m{number}.png")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    with pytest.raises(ShoalError, match=r"0\.png: lacks the source before"):
        shoal.inspect(tmp_path)
    assert shoal.inspect(tmp_path, skip_bad=True).task.images.layout.source_names == ["image", "before"]


def test_nnunet_gives_channels_and_class_names(tmp_path):
    for number in range(6):
        image, water = scene(number)
        for channel in range(2):
            save(image[..., channel], tmp_path / f"imagesTr/case_{number}_000{channel}.png")
        save(water.astype(np.uint8), tmp_path / f"labelsTr/case_{number}.png")
    write_json(tmp_path / "dataset.json", {"labels": {"background": 0, "pond": 1}})
    task = shoal.inspect(tmp_path).task
    assert (task.images.layout.source_names, task.target.classes) == (["image", "0001"], ["background", "pond"])


@pytest.mark.parametrize(
    ("crs", "grid", "hectares"),
    [
        ("EPSG:32634", GRID, 100.0),
        ("EPSG:2263", rasterio.Affine(10, 0, 1e6, 0, -10, 2e5), 100 * 0.3048006**2),
        ("EPSG:4326", rasterio.Affine(0.01, 0, 179.5, 0, -0.01, 61), 612_314.1),  # one degree each way, on WGS 84
        ("EPSG:3857", rasterio.Affine(10, 0, 0, 0, -10, 8_400_238), 25.084),  # at 60 degrees north
    ],
)
def test_hectares_are_those_on_the_ground(tmp_path, crs, grid, hectares):
    labels = np.zeros((100, 100), dtype=np.uint8)
    with open_raster(write_geotiff(tmp_path / "a.tif", labels, grid, crs)) as raster:
        assert Hectares(raster.header).by_label(labels, raster.header.whole)[0] == pytest.approx(hectares, rel=2e-4)
