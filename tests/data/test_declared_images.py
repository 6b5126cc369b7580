"""What an image or a mask declares about itself is obeyed, and what it leaves open is asked."""

import json

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from scenes import GRID, black_and_white, grid_at, save, scene, write_geotiff, write_set

import shoal
from shoal import ShoalError
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.dataset import read_images
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.pairs import find_scenes
from shoal.data.segmentation.rasters import Window
from shoal.options import Options
from shoal.progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Use `@` matmul")

NAMES = ("B4", "B3", "B2")
BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)
# How a picture is stored under each value of the orientation tag, by the TIFF 6.0 specification.
STORED = {
    2: np.fliplr,
    3: lambda shown: np.rot90(shown, 2),
    4: np.flipud,
    5: lambda shown: shown.swapaxes(0, 1),
    6: np.rot90,
    7: lambda shown: np.rot90(shown, 2).swapaxes(0, 1),
    8: lambda shown: np.rot90(shown, -1),
}


def read(folder, **options):
    """The set, and the pixels and the labels that are trained on, by the image's name without its suffix."""
    cache = folder.parent / "cache"
    cache.mkdir(exist_ok=True)
    images = read_images(folder, Options.parse(**options), cache, Progress(), may_cut=False)
    names = [images.pairs[row].image_name.split(".")[0].removeprefix("images/") for row in images.rows]
    pixels = {name: images.cache[item.pixels] for name, item in zip(names, images.items, strict=True)}
    labels = {name: images.cache[item.labels] for name, item in zip(names, images.items, strict=True)}
    return images, pixels, labels


def plain_tiff(path, pixels, **profile):
    return write_geotiff(path, pixels, transform=None, crs=None, **profile)


def through_gdal(path, pixels, driver, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    with rasterio.open(path, "w", driver, *bands.shape[::-1], dtype=bands.dtype, **profile) as file:
        file.write(bands)


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).astype(np.uint8).tobytes())
    return image


def indexed(image):
    colours, indices = np.unique(image.reshape(-1, 3), axis=0, return_inverse=True)
    return paletted(indices.reshape(image.shape[:2]), colours)


def in_order(path, image, order, **declared):
    return write_geotiff(path, image[..., order], declared={"descriptions": [NAMES[n] for n in order], **declared})


def as_blue_green_red(path, image):
    shown = [rasterio.enums.ColorInterp[name] for name in ("blue", "green", "red")]
    plain_tiff(path, image[..., ::-1], declared={"colorinterp": shown}, photometric="minisblack")


IMAGE_FORMS = {
    "a.png": lambda path, image: save(image, path),
    "b.bmp": lambda path, image: save(image, path),
    "c.webp": lambda path, image: save(image, path, lossless=True),
    "d.gif": lambda path, image: save(indexed(image), path),
    "palette.png": lambda path, image: save(indexed(image), path),
    "table.tif": lambda path, image: save(indexed(image), path),
    "alpha.png": lambda path, image: save(Image.fromarray(image).convert("RGBA"), path),
    "deep.png": lambda path, image: through_gdal(path, image * np.uint16(257), "PNG"),
    "lossless.jp2": lambda path, image: through_gdal(path, image, "JP2OpenJPEG", reversible=True, quality=100),
    "float.tif": lambda path, image: plain_tiff(path, image.astype(np.float32)),
    "big.tif": lambda path, image: plain_tiff(path, image, bigtiff="yes", interleave="band", tiled=True),
    "named.tif": lambda path, image: in_order(path, image, [0, 1, 2]),
    "named_too.tif": lambda path, image: in_order(path, image, [0, 1, 2]),
    "reordered.tif": lambda path, image: in_order(path, image, [2, 0, 1]),
    "bgr.tif": as_blue_green_red,
    "scaled.tif": lambda path, image: in_order(
        path, image * np.int16(4) + 100, [0, 1, 2], scales=[0.25] * 3, offsets=[-25] * 3
    ),
    **{f"turned{n}.tif": lambda path, image, n=n: save(STORED[n](image), path, tiffinfo={274: n}) for n in STORED},
}
MASK_FORMS = [
    (".png", lambda path, water: save(water, path)),
    (".tif", lambda path, water: save(water, path)),
    (".png", lambda path, water: save(water.astype(np.uint8), path)),
    (".bmp", lambda path, water: save(black_and_white(water).convert("RGB"), path)),
    (".png", lambda path, water: save(paletted(~water, [WHITE, BLACK]), path)),
    (".tif", lambda path, water: save(paletted(~water, [WHITE, BLACK]), path)),
    (".tif", lambda path, water: save(paletted(water, [BLACK, WHITE]), path)),
    (".tif", lambda path, water: plain_tiff(path, ~water * np.uint8(255), photometric="miniswhite")),
    (".tif", lambda path, water: plain_tiff(path, ~water * np.uint8(1), photometric="miniswhite", nbits=1)),
    (".tif", lambda path, water: plain_tiff(path, water.astype(np.float32))),
    (".tif", lambda path, water: save(STORED[6](water * np.uint8(255)), path, tiffinfo={274: 6})),
    (".png", lambda path, water: save(np.dstack([np.full_like(water, True), water]) * np.uint8(255), path)),
    (".png", lambda path, water: save(paletted(water, [RED, WHITE]), path, transparency=0)),
    (
        ".jp2",
        lambda path, water: through_gdal(path, water * np.uint8(255), "JP2OpenJPEG", reversible=True, quality=100),
    ),
]


@settings(max_examples=5)
@given(seed=st.integers(0, 999), height=st.integers(8, 40), width=st.integers(8, 40))
def test_a_raster_and_its_mask_come_back_the_same_from_every_form(tmp_path_factory, seed, height, width):
    folder, rng = tmp_path_factory.mktemp("forms") / "data", np.random.default_rng(seed)
    image = rng.integers(256, size=(200, 3), dtype=np.uint8)[rng.integers(200, size=(height, width))]
    water = scene(seed, height, width)[1]
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number, (name, write) in enumerate(IMAGE_FORMS.items()):
        write(folder / "images" / name, image)
        suffix, write_mask = MASK_FORMS[(seed + number) % len(MASK_FORMS)]
        write_mask((folder / "masks" / name).with_suffix(suffix), water)
    _, pixels, labels = read(folder)
    assert len(pixels) == len(IMAGE_FORMS)
    for name in pixels:
        np.testing.assert_allclose(pixels[name], image, atol=1e-3, err_msg=name)
        np.testing.assert_array_equal(labels[name], water, err_msg=name)


@pytest.mark.parametrize("orientation", STORED)
def test_a_window_of_a_turned_tiff_is_that_of_the_upright_image(tmp_path, orientation):
    image, window = scene(0, 20, 30)[0], Window(2, 5, 7, 11)
    with open_raster(save(STORED[orientation](image), tmp_path / "a.tif", tiffinfo={274: orientation})) as raster:
        np.testing.assert_array_equal(raster.read(window), image[window.slices])


def write_maps(folder, change=lambda number, image: {"pixels": image}, mask=lambda water: {"pixels": water}):
    """Six tiles, whose arguments to `write_geotiff` come from the two functions."""
    for number in range(6):
        image, water = scene(number)
        place = {"transform": grid_at(3 * number)}
        write_geotiff(folder / f"images/{number}.tif", **{**place, **change(number, image)})
        write_geotiff(folder / f"masks/{number}.tif", **{**place, **mask(water.astype(np.uint8))})
    return folder


def test_bands_that_are_only_numbered_are_matched_by_their_numbers(tmp_path):
    def numbered(number, image):
        if number == 0:
            return {"pixels": image[..., ::-1], "declared": {"descriptions": ["layer_2", "layer_3", "layer_4"]}}
        return {"pixels": image, "declared": {"descriptions": NAMES if number == 1 else ["Band 4", "Band 3", "Band 2"]}}

    pixels = read(write_maps(tmp_path / "data", numbered))[1]
    np.testing.assert_array_equal([pixels["0"], pixels["1"]], [scene(0)[0], scene(1)[0]])


def test_training_files_in_other_declared_units_are_converted_or_named(tmp_path):
    def heights(number, image):
        unit, factor = {4: ("ft", 1 / 0.3048), 5: ("dB", 1)}.get(number, ("metre", 1))
        return {"pixels": np.float32(image[..., 0] * np.float32(factor)), "declared": {"units": [unit]}}

    folder = write_maps(tmp_path / "data", heights)
    with pytest.raises(ShoalError, match=r"images/5\.tif: has a band in dB, where metre is needed"):
        read(folder)
    np.testing.assert_allclose(read(folder, skip_bad=True)[1]["4"], scene(4)[0][..., :1], rtol=1e-5)


def test_training_files_in_other_units_that_nothing_declares_are_named(tmp_path):
    folder = write_maps(
        tmp_path / "data", lambda n, image: {"pixels": image * (np.uint16(40) if n else np.float32(4e-3))}
    )
    with pytest.raises(ShoalError, match=r"1 file.*\n  images/0\.tif: has values near 0\.\d+, and other images near"):
        read(folder)


def test_a_training_file_with_other_pixels_is_resampled(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.data.segmentation.scan.RESAMPLED_AT_ONCE", 4000)
    folder = write_maps(tmp_path / "data")
    for part, values in zip(("images", "masks"), scene(0), strict=True):
        fine = values.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
        write_geotiff(folder / part / "0.tif", fine, GRID * rasterio.Affine.scale(0.5))
    _, pixels, labels = read(folder)
    np.testing.assert_array_equal(pixels["0"], scene(0)[0])
    np.testing.assert_array_equal(labels["0"], scene(0)[1])


def with_fill(fill, dtype):
    def change(number, image):
        pixels = image.astype(dtype) * 40
        pixels[:, : 0 if number % 3 else 4] = fill
        return {"pixels": pixels}

    return change


@pytest.mark.parametrize(
    ("fill", "dtype"), [(-9999, "float32"), (-32768, "int16"), (65535, "uint16"), (-55555, "int32")]
)
def test_an_undeclared_fill_is_left_out_or_asked_about(tmp_path, fill, dtype):
    folder, options = write_maps(tmp_path / "data", with_fill(fill, dtype)), {}
    if fill in (65535, -55555):
        with pytest.raises(ShoalError, match=rf"images/0\.tif, images/3\.tif: .* add --nodata {fill}\."):
            read(folder)
        assert read(folder, nodata=1)[1]["3"][0, 0, 0] == fill
        options = {"nodata": fill}
    _, pixels, labels = read(folder, **options)
    assert np.isnan(pixels["3"][:, :4]).all()
    np.testing.assert_array_equal(labels["3"], np.where(np.arange(32) < 4, IGNORED, scene(3)[1]))
    assert f"No data: {fill} (" in str(shoal.inspect(folder, **options))


def test_a_usual_fill_among_like_depths_is_a_depth(tmp_path):
    def depths(number, image):
        return {"pixels": -9999 + 10 * (image[..., 0] - image[0, 0, 0].astype(np.int16))}

    assert read(write_maps(tmp_path / "data", depths))[1]["0"][0, 0, 0] == -9999


def test_a_usual_fill_not_far_below_the_depths_is_asked_about(tmp_path):
    def depths(number, image):
        return {"pixels": np.where(np.eye(32), -9999, image[..., 0] * -40.0)}

    with pytest.raises(ShoalError, match="add --nodata -9999"):
        read(write_maps(tmp_path / "data", depths))


def three_classes(water):
    return np.where(np.arange(32)[:, None] >= 30, 2, water).astype(np.uint8)


@pytest.mark.parametrize("way", ["no data", "transparent"])
def test_a_background_that_is_declared_missing_is_a_question(tmp_path, way):
    if way == "no data":
        folder = write_maps(tmp_path / "data", mask=lambda water: {"pixels": three_classes(water), "nodata": 0})
    else:
        layer = np.array([(*WHITE, 0), (*GREEN, 255), (*RED, 255)], dtype=np.uint8)
        folder = write_set(tmp_path / "data", draw=lambda water: layer[three_classes(water)])
    with pytest.raises(ShoalError, match=r"add --ignore none.* add --ignore 0\."):
        read(folder)
    truth = three_classes(scene(0)[1])
    np.testing.assert_array_equal(next(iter(read(folder, ignore="none")[2].values())), truth)
    np.testing.assert_array_equal(next(iter(read(folder, ignore=0)[2].values())), np.where(truth, truth - 1, IGNORED))


def test_what_is_transparent_beside_a_background_is_not_trained_on(data):
    image, water = scene(0)
    hole = np.broadcast_to(np.arange(32) < 5, (32, 32))
    save(np.dstack([water, ~hole]) * np.uint8(255), data / "masks/00.png")
    plain_tiff(data / "masks/01.png", np.dstack([water, ~hole]) * np.uint8(255), alpha="yes")
    save(paletted(np.where(hole, 2, water), [BLACK, WHITE, RED]), data / "masks/02.png", transparency=2)
    save(paletted(np.where(hole, 2, water), [RED, GREEN, BLACK]), data / "images/03.png", transparency=b"\xff\x80\0")
    save(image * ~hole[..., None], data / "images/04.png", transparency=BLACK)
    for name in ("03", "04"):
        save(black_and_white(water), data / f"masks/{name}.png")
    _, pixels, labels = read(data)
    for name in ("00", "01", "02", "03", "04"):
        np.testing.assert_array_equal(labels[name], np.where(hole, IGNORED, water), err_msg=name)
    np.testing.assert_array_equal(np.isnan(pixels["03"][..., 0]), hole)


def test_a_tiff_whose_white_is_zero_is_read_as_it_is_shown(tmp_path):
    def inverted(number, image):
        return {"pixels": 255 - image[..., 0], "photometric": "miniswhite"}

    np.testing.assert_array_equal(read(write_maps(tmp_path / "data", inverted))[1]["2"], scene(2)[0][..., :1])


def test_pages_are_refused_but_a_preview_and_overviews_are_no_pages(data):
    first, *rest = (Image.fromarray(scene(number)[0]) for number in range(3))
    first.save(data / "images/00.png", "TIFF", save_all=True, append_images=rest)
    first.save(data / "images/01.png", save_all=True, append_images=rest)
    first.save(data / "images/02.png", "TIFF", save_all=True, append_images=[first.resize((8, 8))])
    with rasterio.open(plain_tiff(data / "images/03.png", scene(0)[0]), "r+") as file:
        file.build_overviews([2])
    with pytest.raises(ShoalError, match=r"2 file.*\n.*00\.png: has 3 pages.*\n.*01\.png: has 3 pages"):
        read(data)
    np.testing.assert_array_equal(read(data, skip_bad=True)[1]["02"], first)


@pytest.mark.parametrize("blur", [0, 0.5])
def test_a_tiny_object_is_a_class_and_a_speck_is_not(tmp_path, blur):
    def draw(water):
        colours = Image.fromarray(np.array([BLACK, RED], np.uint8)[water.astype(int)])
        colours = np.array(colours.filter(ImageFilter.GaussianBlur(blur)))
        colours[-8:-5, -8:-5] = GREEN
        return colours

    folder = write_set(tmp_path / "data", count=2, draw=draw, size=(320, 320))
    speckled = np.array(Image.open(folder / "masks/00.png"))
    speckled[-1, -1] = (0, 0, 200)
    save(speckled, folder / "masks/00.png")
    images, _, labels = read(folder)
    assert images.coding.names == ["#000000", "#008000", "#800000"]
    assert ((labels["00"] == 1).sum(), labels["00"][-1, -1]) == (9, IGNORED)


def test_a_gap_between_the_polygons_of_one_mask_is_no_class(tmp_path):
    colours = np.array([GREEN, RED], np.uint8)
    folder = write_set(tmp_path / "data", count=2, draw=lambda water: colours[water.astype(int)], size=(320, 320))
    gapped = np.array(Image.open(folder / "masks/00.png"))
    gapped[:4, :4] = BLACK
    save(gapped, folder / "masks/00.png")
    assert (read(folder)[2]["00"] == IGNORED).sum() == 16


def test_a_compound_crs_is_on_the_grid_of_its_plain_twin(tmp_path):
    folder = write_maps(tmp_path / "data", lambda _, image: {"pixels": image, "crs": "EPSG:32634+5773"})
    images, _, labels = read(folder)
    np.testing.assert_array_equal(labels["1"], scene(1)[1])
    assert (images.layout.crs, images.layout.pixel_size) == (["EPSG:32634"], 10)


def test_inspect_shows_what_was_understood(tmp_path):
    declared = {"descriptions": ["depth"], "units": ["m"], "scales": [0.5], "offsets": [-1]}
    pixels = np.arange(1, 1025, dtype=np.uint16).reshape(32, 32)
    folder = write_maps(
        tmp_path / "data", lambda n, _: {"pixels": np.roll(pixels, 99 * n), "declared": declared, "nodata": 0}
    )
    (folder / "outlines").mkdir()
    (folder / "outlines/a.json").write_text("{}")
    assert str(shoal.inspect(folder)).splitlines()[2:7] == [
        "Bands: depth (-0.5 to 511 m, stored with scale 0.5 and offset -1)",
        "Pixel size: 10 m",
        "CRS: EPSG:32634",
        "No data: 0 (declared)",
        "Folders that are not used: outlines/",
    ]


def test_a_voc_folder_is_read_with_its_split_and_its_void(tmp_path):
    folder, colours = tmp_path / "data", [BLACK, RED, *[GREEN] * 253, (224, 224, 192)]
    for number in range(9):
        image, water = scene(number)
        save(image, folder / f"JPEGImages/{number}.jpg")
        for part in ("SegmentationClass", "SegmentationObject") if number else ():
            save(paletted(np.where(np.eye(32), 255, water), colours), folder / f"{part}/{number}.png")
    (folder / "ImageSets/Segmentation").mkdir(parents=True)
    (folder / "ImageSets/Segmentation/test.txt").write_text("7\r\n8\r\n")
    images, _, labels = read(folder)
    np.testing.assert_array_equal(labels["JPEGImages/3"], np.where(np.eye(32), IGNORED, scene(3)[1]))
    assert images.samples.splits == [""] * 6 + ["test"] * 2
    assert "Folders that are not used: SegmentationObject/\n" in str(shoal.inspect(folder))
    assert [name.name for _, name in find_scenes([folder], ["image"], print)] == [
        f"{number}.jpg" for number in range(9)
    ]


def test_labelme_folders_are_read_by_the_names_of_their_classes(tmp_path):
    for number in range(6):
        image, water = scene(number)
        folder = save(image, tmp_path / f"data/{number}_json/img.png").parent
        save(image // 2, folder / "label_viz.png")
        save(paletted(water, [BLACK, RED]), folder / "label.png")
        (folder / "label_names.txt").write_text(f"_background_\n{'pond' if number % 2 else 'shadow'}\n")
    _, _, labels = read(tmp_path / "data")
    assert shoal.inspect(tmp_path / "data").task.target.classes == ["_background_", "pond", "shadow"]
    np.testing.assert_array_equal(labels["1_json/img"], scene(1)[1])
    np.testing.assert_array_equal(labels["2_json/img"], scene(2)[1] * 2)


def test_an_nnunet_folder_is_read_with_its_ignore_label(tmp_path):
    folder = tmp_path / "data"
    for number in range(6):
        save(scene(number)[0], folder / f"imagesTr/case_{number:03}_0000.png")
        save(three_classes(scene(number)[1]), folder / f"labelsTr/case_{number:03}.png")
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "pond": 1, "ignore": 2}}))
    truth = three_classes(scene(4)[1])
    np.testing.assert_array_equal(read(folder)[2]["imagesTr/case_004_0000"], np.where(truth == 2, IGNORED, truth))


@pytest.mark.parametrize(
    ("folders", "predicted"),
    [
        (["north", "to_label", "road_seg_01"], 3),
        (["images", "to_label"], 2),
        (["to_label"], 1),
        (["images", "labels"], 1),
        (["images", "Flood masks"], 1),
    ],
)
def test_only_masks_are_left_out_of_a_folder_to_predict(tmp_path, folders, predicted):
    paths, said = [save(scene(0)[0], tmp_path / name / "a.png") for name in folders], []
    assert sorted(one.image for one, _ in find_scenes([tmp_path], ["image"], said.append)) == sorted(paths[:predicted])
    assert all(name in said[0] for name in folders[predicted:])
