"""What a run's model has been trained on, so that `evaluate` can tell what is really new to it."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.copies import near_copies
from shoal.data.ground import Footprints
from shoal.data.names import name_key
from shoal.data.samples import Digits, Indices, Samples, first_alike
from shoal.errors import ShoalError
from shoal.files import write_bytes
from shoal.run.folder import RunFolder


def record_seen(samples: Samples, seen: Indices, folder: RunFolder) -> dict[str, list[str]]:
    """Writes the signatures and the footprints, and returns the entries for plan.json."""
    arrays: dict[str, Any] = {}
    if samples.signatures and not samples.signatures.reveals_data:
        distinct = seen[np.unique(first_alike(samples.inputs)[seen], return_index=True)[1]]
        arrays |= {
            "signatures": samples.signatures.values[distinct].astype(np.float16),
            "strata": np.array(samples.strata)[distinct],
        }
    if samples.footprints:
        arrays |= {"frames": np.array(samples.footprints.frames)[seen], "corners": samples.footprints.corners[seen]}
    if arrays:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        write_bytes(folder.sources, buffer.getvalue())
    return {
        "inputs": sorted({samples.keys[index] for index in seen} - {""}),
        "subjects": sorted({samples.subjects[index] for index in seen} - {""}),
    }


def already_seen(samples: Samples, folder: RunFolder) -> Indices:
    """The samples of people, originals or ground that the model was trained on. A model on its own can't tell."""
    if not folder.plan.exists():
        return np.zeros(0, dtype=np.intp)
    plan, arrays = folder.read_plan(), _arrays(folder)
    keys, people = set(plan["inputs"]), set(map(name_key, plan["subjects"]))
    rows = zip(samples.inputs, samples.subjects, strict=True)
    seen = np.array([own in keys or name_key(who) in people for own, who in rows])
    if isinstance(samples.inputs, Digits) and isinstance(samples.labels, Digits):
        seen |= [key in keys for key in Digits(samples.inputs.numbers ^ samples.labels.numbers)]
    if samples.signatures and "signatures" in arrays:
        seen |= _copied(samples, arrays["signatures"], arrays["strata"])
    if samples.footprints and "frames" in arrays:
        seen |= _on_ground(samples.footprints, Footprints(arrays["frames"].tolist(), arrays["corners"]))
    return np.flatnonzero(seen)


def _arrays(folder: RunFolder) -> dict[str, NDArray[Any]]:
    try:
        return dict(np.load(io.BytesIO(folder.sources.read_bytes()))) if folder.sources.exists() else {}
    except Exception as error:  # zipfile, zlib and NumPy have errors of their own
        raise ShoalError(f"{folder.sources} is damaged ({error}). Restore it from a copy, or delete it.") from None


def _copied(samples: Samples, trained: NDArray[Any], strata: NDArray[Any]) -> NDArray[np.bool_]:
    assert samples.signatures
    count, firsts = len(samples), first_alike(samples.inputs)
    both = replace(samples.signatures, values=np.concatenate([samples.signatures.values, trained], dtype=np.float32))
    rows = np.concatenate([np.unique(firsts), count + np.arange(len(trained))])
    pairs = near_copies(both, rows, np.concatenate([samples.strata, strata]))
    return np.isin(firsts, pairs[pairs[:, 1] >= count, 0])


def _on_ground(new: Footprints, trained: Footprints) -> NDArray[np.bool_]:
    both = new.joined(trained)
    own, old = np.split(both.places, [len(new.frames)])
    return np.isin(own, both.around(old))
