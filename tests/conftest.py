import os
from pathlib import Path

import pytest
from hypothesis import settings
from scenes import QUICK, write_set

import shoal
from shoal.errors import ShoalError
from shoal.options import Options
from shoal.progress import Progress
from shoal.run.inspection import inspect_data
from shoal.tasks import kind_named
from shoal.tasks.contract import Setup

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def missing(reason):
    """Skip on a user's machine. In CI, where everything is there, a skip would hide a test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache of clips."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not SHARED.is_dir():
        missing("needs the real data sets in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def pretrained():
    from shoal.tasks.pretrained import fetch_weights
    from shoal.tasks.segmentation.recipes import DINOV2, ENCODERS

    try:
        return {name: fetch_weights(name) for name in (DINOV2, *ENCODERS)}
    except ShoalError as error:
        missing(str(error))


@pytest.fixture
def data(tmp_path):
    return write_set(tmp_path / "data")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run and its data. Tests must not change either."""
    home = tmp_path_factory.mktemp("trained")
    data = write_set(home / "data", count=20)
    return shoal.fit(data, out=home / "run", **{**QUICK, "trials": 2, "epochs": 15}), data


NETWORKS = {
    "unet": ("segmentation", {"encoder": "none", "zoom": 0.2}),
    "unet on tokens": ("segmentation", {"pitch": 48, "levels": 3, "flips": "none"}),
    "sbgc-lstm": ("skeleton", {"mirror": True, "head": "fuzzy"}),
    "bilstm on joints": ("skeleton", {"family": "bilstm"}),
    "bilstm on channels": ("series", {"family": "bilstm"}),
    "graph of channels": ("series", {"family": "sbgc-lstm"}),
    "bilstm": ("video", {"backbone": "scratch", "pixels": 32}),
    "wavelet": ("table", {"family": "wavelet"}),
    "columns": ("table", {"family": "sbgc-lstm"}),
}


@pytest.fixture(scope="module", params=NETWORKS)
def prepared(request, tmp_path_factory):
    """For each network that trains by gradients: its trainer, its default settings, and a fold of its demo."""
    (kind, pins), home = NETWORKS[request.param], tmp_path_factory.mktemp("device")
    if "pitch" in pins:
        request.getfixturevalue("pretrained")
    kind_named(kind).write_demo(home / "data")
    options = Options.parse(set=pins, device="cpu", epochs=1, target=kind_named(kind).demo_options.get("target"))
    found = inspect_data(home / "data", options, home, Progress())
    ready, fold = (
        found.task.prepare(Setup(None, found.splits, found.splits[0], home, home), Progress()),
        found.splits[0].folds[0],
    )
    return ready.trainer, ready.recipes(fold.train)[0].defaults(), fold
