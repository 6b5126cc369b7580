"""Writes a model as one ONNX file, after checking that onnxruntime gives its answers."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.errors import ShoalError
from shoal.files import read_json, write_json
from shoal.outputs import run_output
from shoal.run.saved_model import load_model, model_folder
from shoal.tasks.model import Graph

TOLERANCE = 1e-4  # of a probability, or as a share of the largest amount


def export_model(run: Path) -> Path:
    model, folder = load_model(run, "cpu"), model_folder(run)
    graph = model.graph()
    named = {key: model.spec[key] for key in ("kind", "classes", "class_weights") if key in model.spec}
    graph = replace(graph, metadata={**named, **graph.metadata, "before": list(graph.before)})
    try:
        content = _converted(graph)
    except Exception as error:  # a backbone of the user's choice may hold an operator that ONNX lacks
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ShoalError(f"Nothing was written: torch can't convert this network to ONNX ({cause[:300]}).") from error
    sample = _checked_sample(graph, content)
    with run_output(folder / "model.onnx") as partial:
        partial.write_bytes(content)
    with run_output(folder / "sample.npz") as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **sample)
    write_json(folder / "model.json", {**read_json(folder / "model.json"), "onnx": _described(graph)})
    return folder / "model.onnx"


def _converted(graph: Graph) -> bytes:
    import torch

    free = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(port.shape) if isinstance(size, str)}
        for port in graph.inputs
    ]
    with _quietly():
        program = torch.onnx.export(
            graph.network.eval(),
            tuple(map(torch.from_numpy, _examples(graph, 0))),
            input_names=[port.name for port in graph.inputs],
            output_names=[graph.output.name],
            dynamic_shapes=tuple(free),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:  # they hold the paths of this machine's source files
        del node.metadata_props[:]
    for value, port in zip([*proto.graph.input, *proto.graph.output], [*graph.inputs, graph.output], strict=True):
        for dimension, size in zip(value.type.tensor_type.shape.dim, port.shape, strict=True):
            if isinstance(size, str):
                dimension.dim_param = size
    for key, entry in graph.metadata.items():
        proto.metadata_props.add(key=key, value=json.dumps(entry))
    return bytes(proto.SerializeToString())


def _checked_sample(graph: Graph, content: bytes) -> dict[str, NDArray[Any]]:
    """Made-up inputs, of other sizes than the graph was traced with, and the output that they must give."""
    import onnxruntime
    import torch

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    examples = _examples(graph, 1)
    with torch.no_grad():
        expected = graph.network(*map(torch.from_numpy, examples)).numpy()
    inputs = {port.name: x for port, x in zip(graph.inputs, examples, strict=True)}
    answers = session.run(None, inputs)[0]
    if not (gap := np.abs(answers - expected).max()) <= TOLERANCE * max(1.0, np.abs(expected).max()):
        raise ShoalError(f"Nothing was written: the ONNX graph's answers differ from the model's by {gap:.2g}.")
    return {**inputs, graph.output.name: expected}


def _examples(graph: Graph, turn: int) -> list[NDArray[Any]]:
    sizes = {"batch": (3, 1), "frames": (11, 6), "height": (200, 70), "width": (264, 97)}
    rng, examples = np.random.default_rng(turn), []
    for port in graph.inputs:
        shape = [sizes[size][turn] if isinstance(size, str) else size for size in port.shape]
        examples.append(rng.uniform(*port.usual, shape).astype(port.dtype))
    return examples


def _described(graph: Graph) -> dict[str, Any]:
    inputs, output = (
        [{"name": port.name, "type": port.dtype, "shape": list(port.shape), "meaning": port.meaning} for port in ports]
        for ports in (graph.inputs, [graph.output])
    )
    return {"before": list(graph.before), "inputs": inputs, "outputs": output}


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own workings, about which a user can do nothing."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
