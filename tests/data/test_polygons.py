"""Polygons give the labels that a mask would."""

import numpy as np
import pytest
import shapely
from floods import flood, outlines, write_json, write_layer
from pycocotools import mask as coco
from scenes import GRID, save, scene, write_geotiff

import shoal
from shoal import ShoalError
from shoal.data.segmentation.coding import IGNORED

OPTICAL, _, WATER = flood(0)
SQUARE = shapely.box(*GRID * (10, 20), *GRID * (20, 10))


def labels_of(data, **options):
    """The first image's, with the classes."""
    images = shoal.inspect(data, quiet=True, **options).task.images
    pair = images.pairs[images.rows[0]]
    with pair.scene.opened() as image, pair.opened_mask(image.header) as mask:
        return images.truth(0, mask, image.header.whole), images.coding.names


@pytest.fixture
def data(tmp_path):
    write_geotiff(tmp_path / "data/images/a.tif", OPTICAL)
    return tmp_path / "data"


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "GPKG"])
@pytest.mark.parametrize("crs", ["EPSG:32634", "EPSG:4326", "EPSG:3857"])
def test_any_format_in_any_crs_gives_the_mask(data, suffix, crs):
    path = write_layer(data / f"masks/a.{suffix.lower()}", outlines(WATER), crs)
    path.rename(path.with_suffix(f".{suffix}"))
    labels, classes = labels_of(data, area="all", names="0=dry, 1=flood")
    np.testing.assert_array_equal(labels, WATER)
    assert classes == ["dry", "flood"]


def test_outside_the_area_nothing_is_labelled_and_with_no_area_it_asks(data, tmp_path):
    drawn = np.zeros_like(WATER)
    drawn[8:, :80] = True
    write_layer(data / "masks/a.gpkg", outlines(WATER))
    area = write_layer(tmp_path / "drawn.geojson", outlines(drawn), "EPSG:4326")
    np.testing.assert_array_equal(labels_of(data, area=area)[0], np.where(drawn, WATER, IGNORED))
    with pytest.raises(ShoalError, match="add --area all"):
        shoal.inspect(data, skip_bad=True)


def test_an_attribute_gives_names_or_values_also_through_a_manifest(data):
    polygons = outlines(WATER)
    kinds = [["Flood", "lake", "flood "][number % 3] for number in range(len(polygons))]
    write_layer(data / "x.gpkg", polygons, Kind=kinds, code=[7 if kind == "lake" else 3 for kind in kinds])
    (data / "labels.csv").write_text("path,mask\nimages/a.tif,x.gpkg\n")
    (by_name, names), (by_code, codes) = (labels_of(data, area="all", target=key) for key in ("kind", "code"))
    assert (names, codes) == (["background", "Flood", "lake"], ["0", "3", "7"])
    np.testing.assert_array_equal(by_name, by_code)
    np.testing.assert_array_equal(labels_of(data, area="all", target="none")[0], WATER)
    with pytest.raises(ShoalError, match="whether 'Kind' holds classes"):
        shoal.inspect(data, area="all")
    with pytest.raises(ShoalError, match=r"Unknown --target attribute.*Did you mean Kind"):
        shoal.inspect(data, area="all", target="kinds")


BOW_TIE = shapely.Polygon([GRID * corner for corner in ((0, 0), (9, 9), (9, 0), (0, 9))])
LINKED = {"type": "FeatureCollection", "crs": {"type": "link", "properties": {"href": "x.wkt"}}, "features": []}
FAULTS = {
    r"feature 2 is an invalid polygon \(Self-inter": lambda masks: write_layer(masks / "a.gpkg", [SQUARE, BOW_TIE]),
    r"a\.shp: has no CRS": lambda masks: write_layer(masks / "a.shp", [SQUARE]).with_suffix(".prj").unlink(),
    r"a\.geojson: has no CRS": lambda masks: write_json(masks / "a.geojson", shapely.geometry.mapping(SQUARE)),
    "has no CRS that fits": lambda masks: write_json(masks / "a.geojson", LINKED),
    "a Point, and no polygon": lambda masks: write_json(masks / "a.geojson", {"type": "Point", "coordinates": [1, 2]}),
    "no polygon lies on": lambda masks: write_layer(masks / "a.gpkg", [shapely.box(0, 0, 9, 9)]),
    "is not what its extension": lambda masks: write_json(masks / "a.gpkg", "<OGRVRTDataSource/>"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_polygons_are_named(data, message):
    FAULTS[message](data / "masks")
    with pytest.raises(ShoalError, match=message):
        shoal.inspect(data, area="all")


def test_polygons_need_an_image_on_the_map(tmp_path):
    save(scene(0)[0], tmp_path / "images/a.png")
    write_layer(tmp_path / "masks/a.gpkg", [SQUARE])
    with pytest.raises(ShoalError, match=r"a\.png: has no CRS"):
        shoal.inspect(tmp_path, area="all")


@pytest.mark.parametrize("corners", [[(700, 300)], [(0, 0), (900, 900)]])
def test_a_scene_with_a_small_labelled_part_is_split_over_that_part(tmp_path, corners):
    optical, _, water = flood(0, 1000)
    mask = np.full(water.shape, 255, dtype=np.uint8)
    for top, left in corners:
        mask[top : top + 100, left : left + 100] = water[top : top + 100, left : left + 100]
    write_geotiff(tmp_path / "images/a.tif", optical)
    write_geotiff(tmp_path / "masks/a.tif", mask)
    found = shoal.inspect(tmp_path, ignore=255)
    assert len(found.task.samples) >= 18 and len(found.splits[0].test) >= 3
    assert found.task.target.pixels.sum() == 10_000 * len(corners)


def box_of(water):
    rows, columns = np.nonzero(water)
    return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1


def test_labelme_json_beside_the_images(tmp_path):
    for number in range(7):
        image, water = scene(number)
        left, top, right, bottom = box_of(water)
        corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
        shape = (
            {"shape_type": "polygon", "points": corners}
            if number
            else {"shape_type": "rectangle", "points": corners[::2]}
        )
        save(image, tmp_path / f"{number}.jpg")
        if number < 6:
            shapes = [{"label": "Pond" if number % 2 else "pond", **shape}]
            write_json(tmp_path / f"{number}.json", {"shapes": shapes, "imageHeight": 32, "imageWidth": 32})
    labels, classes = labels_of(tmp_path)
    np.testing.assert_array_equal(labels, scene(0)[1])
    assert [name.lower() for name in classes] == ["background", "pond"]


@pytest.mark.parametrize("form", ["polygon", "runs", "packed runs"])
def test_coco_json(tmp_path, form):
    def segmentation(water):
        left, top, right, bottom = box_of(water)
        flat = water.ravel("F")
        runs = np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), flat.size]).tolist()
        packed = coco.encode(np.asfortranarray(water, np.uint8))["counts"].decode()
        counts = {"size": [32, 32], "counts": runs if form == "runs" else packed}
        return [[left, top, right, top, right, bottom, left, bottom]] if form == "polygon" else counts

    for split, numbers in (("train", range(6)), ("valid", range(6, 8))):
        for number in numbers:
            save(scene(number)[0], tmp_path / f"{split}2017/{number % 6}.png")
        content = {
            "images": [{"id": n, "file_name": f"{n % 6}.png", "height": 32, "width": 32} for n in numbers],
            "annotations": [
                {"image_id": n, "category_id": 9, "segmentation": segmentation(scene(n)[1])} for n in numbers
            ],
            "categories": [{"id": 1, "name": "unused"}, {"id": 9, "name": "pond"}],
        }
        write_json(tmp_path / f"annotations/instances_{split}2017.json", content)
    labels, classes = labels_of(tmp_path)
    np.testing.assert_array_equal(labels, scene(0)[1])
    assert classes == ["background", "pond"]
    assert shoal.inspect(tmp_path).task.samples.splits == ["train"] * 6 + ["val"] * 2
