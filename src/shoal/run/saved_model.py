"""RUN/model: model.json and model.safetensors. Loading runs no code from the folder."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.errors import ShoalError
from shoal.files import remove_files, write_bytes, write_json
from shoal.outputs import remove_output
from shoal.run import migrations
from shoal.run.folder import read_versioned
from shoal.run.migrations import FORMAT
from shoal.tasks import kind_named
from shoal.version import __version__

if TYPE_CHECKING:
    from torch import Tensor

    from shoal.tasks.model import Model

STAGED, REPLACED = ".model.partial", ".model.old"
MODEL_FILES = ("model.json", "model.safetensors")
SEAL = "model.json"  # the key, in the weights' metadata, of the digest of what describes them
LARGEST_SIZE = 10_000  # of a width, a depth or a length in an architecture


def stage_model(spec: Mapping[str, Any], tensors: Mapping[str, Tensor], run: Path) -> Path:
    """Write the model beside the run's current one, where it can be tested before it takes its place."""
    import safetensors.torch

    folder = run / STAGED
    discard_staged(run)
    folder.mkdir()
    spec = {**spec, "shoal_format": FORMAT, "shoal_version": __version__}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    weights = safetensors.torch.save(tensors, {SEAL: _digest(spec)})
    write_bytes(folder / "model.safetensors", weights)
    write_json(folder / "model.json", {**spec, "sha256": hashlib.sha256(weights).hexdigest()})
    return folder


def publish_model(run: Path) -> None:
    """Swap in the staged model, if there is one. Its two files change together, and the user's own move over."""
    current, staged, replaced = run / "model", run / STAGED, run / REPLACED
    if (staged / "model.json").exists():
        if current.exists():
            _retire(replaced, current)
            current.rename(replaced)
        staged.rename(current)
    _retire(replaced, current)


def discard_staged(run: Path) -> None:
    shutil.rmtree(run / STAGED, ignore_errors=True)


def _retire(replaced: Path, current: Path) -> None:
    if replaced.exists() and current.exists():
        for name in ("model.onnx", "sample.npz"):  # which are the old model's
            remove_output(replaced / name)
        for path in replaced.iterdir():
            if path.name not in MODEL_FILES:
                path.rename(current / path.name)
        remove_files(replaced, MODEL_FILES)


def model_folder(run: Path) -> Path:
    """RUN may be a run folder, or its model folder on its own."""
    for folder in (run / "model", run / REPLACED, run):
        if (folder / "model.json").is_file():
            return folder
    if (run / "metrics.json").exists():
        raise ShoalError(f"{run} has lost its model. Restore it, or run its `shoal fit` command with a larger budget.")
    if (run / "plan.json").exists():
        raise ShoalError(f"{run} has no model yet. Run its `shoal fit` command again to finish it.")
    raise ShoalError(
        f"{run} is not a run folder: it has no model/model.json." if run.exists() else f"{run} does not exist."
    )


def load_model(run: Path, device: str | None = None) -> Model:
    folder = model_folder(run)
    spec = read_versioned(folder / "model.json")
    import safetensors.torch

    try:
        weights = (folder / "model.safetensors").read_bytes()
        if hashlib.sha256(weights).hexdigest() != spec["sha256"]:
            raise ValueError("model.safetensors is not the file that model.json describes")
        with safetensors.safe_open(folder / "model.safetensors", "pt") as file:
            seal = (file.metadata() or {}).get(SEAL)
        if seal != _digest(spec) or not _is_buildable(spec["members"]):
            raise ValueError("model.json has been changed")
        return kind_named(spec["kind"]).model()(migrations.model_spec(spec), safetensors.torch.load(weights), device)
    except ShoalError:
        raise
    except Exception as error:  # whatever a wrong value sets off in building the networks
        raise ShoalError(
            f"{folder} is damaged ({type(error).__name__}: {str(error)[:200]}). Restore it from a copy."
        ) from None


def _digest(spec: Mapping[str, Any]) -> str:
    described = {name: value for name, value in spec.items() if name not in ("sha256", "onnx")}
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


def _is_buildable(part: Any) -> bool:
    """A network is built before its weights can be compared with it, so a wild size would take all memory."""
    if isinstance(part, dict | list):
        return all(map(_is_buildable, part.values() if isinstance(part, dict) else part))
    return not isinstance(part, int | float) or 0 <= part <= LARGEST_SIZE
