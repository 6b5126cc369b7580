"""The analyst's job of docs/segmentation.md, by its own commands."""

import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyogrio.raw
import pytest
import rasterio
import shapely
from floods import flood, write_job, write_sources
from scenes import TINY_FLAGS
from typer.testing import CliRunner

import shoal
from shoal import ShoalError
from shoal.cli.commands import app
from shoal.progress import Progress
from shoal.tasks.model import Request

GUIDE = (
    (Path(__file__).parents[2] / "docs/segmentation.md").read_text().partition("## A flood")[2].partition("\n## ")[0]
)
BRIEFLY = ["--trials", "1", "--epochs", "40", *TINY_FLAGS]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    home = write_job(tmp_path_factory.mktemp("job"))
    commands = [shlex.split(re.sub(r"--time \S+", "", line))[1:] for line in re.findall(r"(?m)^shoal .*", GUIDE)]
    with chdir(home):
        for words in commands:
            result = CliRunner().invoke(app, words + (BRIEFLY if words[0] == "fit" else []), catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return home


def test_the_map_is_a_cog_with_colours_and_names(job):
    with rasterio.open(job / "maps/june.tif") as file:
        assert (file.read(1) == flood(1)[2]).mean() > 0.9
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.colormap(1)[0] != file.colormap(1)[1]
        assert file.tags()["CLASS_1"] == "flood"
    assert "<Category>dry</Category><Category>flood</Category>" in (job / "maps/june.tif.aux.xml").read_text()


def test_map_probabilities_polygons_and_hectares_agree(job):
    with rasterio.open(job / "maps/june.tif") as mask, rasterio.open(job / "maps/june_probability.tif") as file:
        mapped, probabilities = mask.read(1), file.read()
        assert (file.descriptions, file.transform) == (("dry", "flood"), mask.transform)
    assert ((probabilities[1] >= 0.4) == mapped).mean() > 0.999
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=2e-3)
    areas = pd.read_csv(job / "maps/areas.csv")
    june = areas[areas.path.str.endswith("june.tif")].set_index("class").hectares
    assert june.to_dict() == pytest.approx({"dry": (mapped == 0).sum() / 100, "flood": mapped.sum() / 100})
    _, _, outlines, (names, hectares) = pyogrio.raw.read(job / "maps/june.gpkg")
    np.testing.assert_allclose(shapely.area(shapely.from_wkb(outlines)), hectares * 1e4)
    assert set(names) == {"flood"} and hectares.min() >= 0.5
    assert 0.9 * june.flood < hectares.sum() <= june.flood + 1e-6


def test_python_takes_the_sources_by_name(job):
    model = shoal.load(job / "runs/floods")
    sources = {"Radar": job / "new/images_radar/june.tif", "image": job / "new/images/june.tif"}
    with rasterio.open(job / "maps/june.tif") as file:
        np.testing.assert_array_equal(model.predict(sources, threshold=0.4), file.read(1))
    np.testing.assert_array_equal(model.predict_proba(sources).argmax(axis=-1), model.predict(sources))
    optical, radar, _ = flood(1)
    stacked = model.predict(np.dstack([optical, radar]))
    np.testing.assert_array_equal(stacked, model.predict({"image": optical, "radar": radar}))


def test_a_scene_that_lacks_a_source_is_refused(job, tmp_path):
    model = shoal.load(job / "runs/floods")
    with pytest.raises(ShoalError, match="lacks the source radar"):
        model.predict(job / "new/images/june.tif")
    with pytest.raises(ShoalError, match=r"june\.tif: lacks the source radar"):
        model.predict_files([job / "new/images"], tmp_path / "maps", Progress())
    assert not (tmp_path / "maps").exists()


def test_a_large_map_has_overviews_and_earlier_hectares_and_edited_polygons_stay(job, tmp_path):
    write_sources(tmp_path / "large", 3, 1104, "august")
    model, maps = shoal.load(job / "runs/floods"), shutil.copytree(job / "maps", tmp_path / "maps")
    model.predict_files(sorted((tmp_path / "large").glob("*/*.tif")), maps, Progress())
    with rasterio.open(maps / "august.tif") as file:
        assert file.overviews(1) == [2, 4]
    assert pd.read_csv(maps / "areas.csv").path.nunique() == 3
    (maps / "june.gpkg").write_bytes(b"corrected")
    with pytest.raises(ShoalError, match="has been changed"):
        model.predict_files([job / "new"], maps, Progress(), Request(polygons=True))


def test_evaluate_gives_each_events_figures(job):
    metrics, model = json.loads((job / "check/metrics.json").read_text()), shoal.load(job / "runs/floods")
    truth = flood(1)[2]
    mapped = model.predict({"image": job / "new/images/june.tif", "radar": job / "new/images_radar/june.tif"}) == 1
    expected = {
        "iou": (mapped & truth).sum() / (mapped | truth).sum(),
        "precision": truth[mapped].mean(),
        "recall": mapped[truth].mean(),
        "area_error": mapped.sum() / truth.sum() - 1,
        "true_hectares": truth.sum() / 100,
        "predicted_hectares": mapped.sum() / 100,
    }
    assert metrics["events"]["images/june.tif"] == pytest.approx(expected, abs=0.002, rel=0.002)
    assert len(pd.read_csv(job / "check/test_predictions.csv")) == 2


@pytest.mark.parametrize("page", ["check/report.html", "runs/floods/report.html"])
def test_the_report_speaks_of_the_flood_first_and_of_no_people(job, page):
    text = re.sub(r'src="[^"]*"', "", (job / page).read_text())
    assert text.index("IoU of class flood") < text.index("Test mean IoU")
    assert all(word in text for word in ('alt="radar"', 'alt="errors"', "false alarm", "hectares were mapped"))
    assert not re.search("subject|people", text, re.IGNORECASE)


def test_evaluate_does_not_write_over_a_run(job):
    with pytest.raises(ShoalError, match=r"metrics\.json exists"):
        shoal.evaluate(job / "runs/floods", job / "new", area="all", out=job / "runs/floods")


@pytest.mark.slow
def test_the_onnx_file_says_what_it_takes(job, tmp_path):
    path = shoal.export(shutil.copytree(job / "runs/floods/model", tmp_path / "model"))
    said = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert (said["classes"], said["pixel_size"], said["tile_size"]) == (["dry", "flood"], 10, 768)
    assert (len(said["bands"]), said["sources"]) == (4, {"image": [0, 1, 2], "radar": [3]})
