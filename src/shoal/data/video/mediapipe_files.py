"""Gets MediaPipe's pose and hand models, which are under the Apache 2.0 licence, out of its wheel.

0.10.21 is the last release that ships them. The wheel is only unzipped: none of its code is installed or run,
so neither its pins nor the usage metrics of later releases reach Shoal.
"""

import hashlib
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from shoal.data.video.store import user_cache
from shoal.errors import ShoalError
from shoal.files import write_bytes

RELEASE = "mediapipe==0.10.21"
HOW_TO_INSTALL = 'In Shoal\'s folder, run: pip install ".[landmarks]"'
MODELS = {  # their places in the wheel, and their SHA-256
    "pose_detection/pose_detection": "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    "pose_landmark/pose_landmark_full": "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    "palm_detection/palm_detection_full": "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
    "hand_landmark/hand_landmark_full": "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
}


def is_installed() -> bool:
    return find_spec("ai_edge_litert") is not None


@cache
def model_files() -> list[bytes]:
    """In the order of MODELS. The first call on a machine downloads them."""
    if not is_installed():
        raise ShoalError(f"Landmarks need the extra of that name. {HOW_TO_INSTALL}")
    paths = {name: user_cache("mediapipe") / f"{Path(name).name}.tflite" for name in MODELS}
    if not all(path.exists() and _is_genuine(name, path.read_bytes()) for name, path in paths.items()):
        for name, content in _downloaded().items():
            write_bytes(paths[name], content)
    return [path.read_bytes() for path in paths.values()]


def _downloaded() -> dict[str, bytes]:
    """The models are the same in every platform's wheel, so any Python can ask for this one."""
    which = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", "--platform=manylinux_2_28_x86_64"]
    with TemporaryDirectory() as folder:
        # -P, and an empty folder to run in, keep a pip.py in the user's working folder from being run.
        command = [sys.executable, "-P", "-m", "pip", "download", RELEASE, *which, "--retries=1", "--dest", folder]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            cause = next((line for line in result.stderr.splitlines() if "ERROR" in line), result.stderr.strip())
            raise ShoalError(f"The landmark models can't be downloaded: pip could not get {RELEASE} ({cause[:200]}).")
        with ZipFile(next(Path(folder).iterdir())) as wheel:
            models = {name: wheel.read(f"mediapipe/modules/{name}.tflite") for name in MODELS}
    if not all(_is_genuine(name, content) for name, content in models.items()):
        raise ShoalError(f"The {RELEASE} that pip downloaded does not hold the expected models.")
    return models


def _is_genuine(name: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == MODELS[name]
