"""Images and masks as people have them."""

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageFilter
from scenes import GRID, black_and_white, grid_at, save, scene, write_geotiff, write_set

import shoal
from shoal import ShoalError
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.dataset import read_images
from shoal.options import Options
from shoal.progress import Progress


@pytest.fixture
def read(tmp_path):
    def read(folder, **options):
        (tmp_path / "cache").mkdir(exist_ok=True)
        return read_images(folder, Options.parse(**options), tmp_path / "cache", Progress())

    return read


def labels(images, index):
    return images.cache[images.items[index].labels]


def pixels(images, index):
    return images.cache[images.items[index].pixels]


def in_colours(water):
    return np.where(water[..., None], [200, 0, 0], [0, 90, 0]).astype(np.uint8)


def in_palette(water):
    image = Image.fromarray(np.where(water, 1, 4).astype(np.uint8))
    image.putpalette([9, 9, 9, 200, 0, 0, *[9] * 6, 0, 90, 0])
    return image


CODINGS = {
    "0/1": (lambda water: water.astype(np.uint8), ["0", "1"]),
    "0/255": (black_and_white, ["0", "255"]),
    "one bit": (Image.fromarray, ["0", "255"]),
    "16 bits": (lambda water: water.astype(np.uint16) * 65535, ["0", "65535"]),
    "three equal channels": (lambda water: black_and_white(water).convert("RGB"), ["0", "255"]),
    "with alpha": (lambda water: black_and_white(water).convert("RGBA"), ["0", "255"]),
    "palette": (in_palette, ["#005A00", "#C80000"]),
    "colours": (in_colours, ["#005A00", "#C80000"]),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_every_coding_gives_the_same_classes_and_is_printed(tmp_path, read, coding):
    draw, names = CODINGS[coding]
    folder = write_set(tmp_path / "data", draw=draw)
    images = read(folder)
    assert images.coding.names == names
    np.testing.assert_array_equal(labels(images, 3), scene(3)[1])
    assert f"by mask value: {names[0]} (" in str(shoal.inspect(folder))


def test_masks_of_0_1_and_of_0_255_may_be_mixed(data, read):
    save(scene(3)[1].astype(np.uint8), data / "masks/03.png")
    images = read(data)
    assert images.coding.names == ["0", "255"]
    np.testing.assert_array_equal(labels(images, 3), scene(3)[1])


def blurred(radius):
    return lambda water: black_and_white(water).filter(ImageFilter.GaussianBlur(radius))


@pytest.mark.parametrize(
    ("draw", "suffix"),
    [
        (blurred(0.6), ".png"),
        (blurred(3), ".png"),
        (black_and_white, ".jpg"),
        (lambda water: blurred(1)(water).convert("RGB"), ".jpg"),
        (lambda water: np.asarray(blurred(1)(water), dtype=np.float32) / 255, ".tif"),
    ],
)
def test_soft_or_noisy_masks_have_two_classes(tmp_path, read, draw, suffix):
    images = read(write_set(tmp_path / "data", draw=draw, suffix=suffix, size=(64, 64)))
    assert images.coding.names == ["0", "255"]
    assert "read as two classes" in " ".join(images.notes)
    assert (labels(images, 3) == scene(3, 64, 64)[1]).mean() > 0.98  # a blur rounds the corners


def test_colour_masks_saved_as_jpeg_keep_their_classes(tmp_path, read):
    def three(water):
        colours = in_colours(water)
        colours[-16:] = [0, 0, 250]
        return colours

    assert len(read(write_set(tmp_path / "data", draw=three, suffix=".jpg", size=(96, 96))).coding.keys) == 3


def test_a_thin_grey_class_is_not_taken_for_a_soft_edge(tmp_path, read):
    def with_road(water):
        mask = water.astype(np.uint8) * 255
        mask[5] = 128
        return mask

    assert read(write_set(tmp_path / "data", draw=with_road)).coding.names == ["0", "128", "255"]


def test_photos_in_place_of_masks_are_refused(tmp_path, read):
    rng = np.random.default_rng(0)
    folder = write_set(tmp_path / "data", draw=lambda water: rng.integers(256, size=(32, 32, 3), dtype=np.uint8))
    with pytest.raises(ShoalError, match="swapped"):
        read(folder)


def test_unlabelled_and_missing_pixels_are_left_out(tmp_path, read):
    for number in range(6):
        image, water = scene(number)
        image, mask = image.astype(np.float32), water.astype(np.int16)
        image[0, :, 1], image[1], mask[2], mask[3], mask[4] = np.nan, -9999, -1, 99, 7
        write_geotiff(tmp_path / f"data/images/{number}.tif", image, grid_at(number), nodata=-9999)
        write_geotiff(tmp_path / f"data/masks/{number}.tif", mask, grid_at(number), nodata=99)
    images = read(tmp_path / "data", ignore=7)
    assert images.coding.names == ["0", "1"]
    assert (labels(images, 0)[:5] == IGNORED).all()
    assert sum(images.items[0].class_pixels) == 27 * 32
    assert np.array(images.items[0].moments)[:, 3].min() > 0


def test_a_no_data_value_that_hides_a_class_is_named(tmp_path, read):
    for number in range(6):
        write_geotiff(tmp_path / f"data/images/{number}.tif", scene(number)[0])
        write_geotiff(tmp_path / f"data/masks/{number}.tif", scene(number)[1].astype(np.uint8), nodata=0)
    with pytest.raises(ShoalError, match="--ignore none"):
        read(tmp_path / "data")
    assert read(tmp_path / "data", ignore="none").coding.names == ["0", "1"]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_grey_rgba_and_16_bit_files_are_brought_to_one_form(data, read):
    grey = scene(0)[0][..., 0]
    save(grey, data / "images/00.png")
    save(Image.fromarray(scene(1)[0]).convert("RGBA"), data / "images/01.png")
    save(scene(2)[0][..., 0].astype(np.uint16) * 257, data / "images/02.png")
    with rasterio.open(data / "images/03.png", "w", "PNG", 32, 32, 3, dtype="uint16") as file:
        file.write(scene(3)[0].transpose(2, 0, 1).astype(np.uint16) * 257)
    images = read(data)
    for index, bands in enumerate([[0, 0, 0], [0, 1, 2], [0, 0, 0], [0, 1, 2]]):
        np.testing.assert_allclose(pixels(images, index), scene(index)[0][..., bands], atol=1e-3)


def test_a_fourth_band_that_gdal_calls_alpha_is_kept_as_data(tmp_path, read):
    for number in range(6):
        image, water = scene(number)
        write_geotiff(
            tmp_path / f"data/images/{number}.tif", np.dstack([image, image[..., 0] * ~water]), grid_at(number)
        )
        save(black_and_white(water), tmp_path / f"data/masks/{number}.png")
    images = read(tmp_path / "data")
    assert images.layout.bands == 4
    assert sum(images.items[0].class_pixels) == 32 * 32


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_a_photo_is_read_as_a_viewer_shows_it(data, read, file_format):
    image, water = scene(0, 32, 48)
    exif = Image.Exif()
    exif[0x0112] = 6
    (data / "images/00.png").unlink()
    save(np.rot90(image), data / "images/00.tif", format=file_format, exif=exif, quality=100, subsampling=0)
    save(black_and_white(water), data / "masks/00.png")
    np.testing.assert_allclose(pixels(read(data), 0), image.astype(float), atol=6)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Image/{}.JPG", "Mask/{}_mask.png"),
        ("{split}/images/{}.png", "{split}/Masks/{}.PNG"),
        ("images/{split}/{}.png", "annotations/{split}/{}.png"),
        ("{split}_images/img_{}.png", "{split}_masks/mask_{}.png"),
        ("{}.jpg", "{}_mask.png"),
    ],
)
def test_pairs_files_without_being_told(tmp_path, read, image, mask):
    folder = tmp_path / "data"
    for number in range(8):
        names = {"split": "test" if number > 5 else "train"}
        path = save(scene(number)[0], folder / image.format(number, **names))
        save(black_and_white(scene(number)[1]), folder / mask.format(number, **names))
        for litter in (".DS_Store", "Thumbs.db", "._0.png"):
            (path.parent / litter).write_bytes(b"litter")
    images = read(folder)
    assert len(images.items) == 8
    for index, pair in enumerate(images.pairs):
        number = int(pair.image.stem[-1])
        np.testing.assert_array_equal(labels(images, index), scene(number)[1])
        assert pair.split == (("test" if number > 5 else "train") if "split" in image else "")


def test_every_bad_file_is_named_in_one_message(data, read):
    (data / "masks/00.png").unlink()
    save(np.zeros((9, 9), np.uint8), data / "masks/01.png")
    (data / "images/02.png").write_bytes((data / "images/02.png").read_bytes()[:900])
    (data / "images/03.png").unlink()
    (data / "masks/04.png").write_text("not a picture")
    with pytest.raises(ShoalError) as caught:
        read(data)
    for part in (
        "images/00.png: has no mask",
        "masks/01.png: is 9x9",
        "images/02.png: can't be decoded",
        "masks/03.png: has no image",
        "masks/04.png: not a",
        "--skip-bad",
    ):
        assert part in str(caught.value)
    assert read(data, skip_bad=True).samples.names == [f"images/{number:02}.png" for number in range(5, 10)]


def test_one_scene_is_cut_into_blocks_that_cover_it_once(tmp_path, read):
    images = read(write_set(tmp_path / "data", count=1, size=(200, 310)))
    covered = np.zeros((200, 310), int)
    for index, item in enumerate(images.items):
        covered[item.window.slices] += 1
        np.testing.assert_array_equal(pixels(images, index), scene(0, 200, 310)[0][item.window.slices])
    assert len(images.items) >= 20
    assert (covered == 1).all()


@pytest.mark.parametrize(
    ("grid", "fits"),
    [
        ({"transform": rasterio.Affine(10 + 1e-12, 0, 500_000 + 1e-7, 0, -10, 4_000_000)}, True),
        ({"transform": rasterio.Affine(10, 0, 500_010, 0, -10, 4_000_000)}, False),
        ({"transform": GRID, "crs": "EPSG:32635"}, False),
    ],
)
def test_a_mask_must_be_on_its_images_grid(tmp_path, read, grid, fits):
    image, water = scene(0, 100, 100)
    write_geotiff(tmp_path / "data/images/a.tif", image)
    write_geotiff(tmp_path / "data/masks/a.tif", water.astype(np.uint8), **grid)
    if fits:
        assert sum(sum(item.class_pixels) for item in read(tmp_path / "data").items) == 10_000
    else:
        with pytest.raises(ShoalError, match=r"masks/a\.tif: is on another map grid"):
            read(tmp_path / "data")


def test_the_cache_is_reused_until_a_file_changes(data, read):
    first = read(data)
    assert read(data).read_seconds == first.read_seconds
    save(scene(77)[0], data / "images/00.png")
    changed = read(data)
    assert changed.fingerprint != first.fingerprint
    np.testing.assert_array_equal(pixels(changed, 0), scene(77)[0])
