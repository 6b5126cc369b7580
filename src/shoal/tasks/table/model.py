"""A trained model of a table: from rows as the user has them to labels or amounts."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.samples import Indices
from shoal.data.table.columns import Column
from shoal.data.table.numbers import Numbers
from shoal.data.table.schema import CODING, Field, NewRows, coded
from shoal.data.table.sheet import sheet_parts
from shoal.data.table.target import REGRESSION
from shoal.errors import ShoalError, listing
from shoal.files import write_csv
from shoal.nets import RBFNetwork, WaveletNetwork
from shoal.nets.embedding import EmbeddedWaveletNetwork
from shoal.nets.polynomial import Polynomial
from shoal.nets.tabular import ColumnGraph, Inputs, TableNetwork
from shoal.nets.trees import Trees
from shoal.outputs import new_output
from shoal.progress import Progress
from shoal.solvers.inference import hardware_for, outputs_of
from shoal.targets.classes import Classifier, decision_of
from shoal.targets.regression import named
from shoal.tasks.model import Graph, Model, Request, Spec, TensorSpec
from shoal.tasks.table.recipes import DEGREES, GRAPH, RBF, TREES, WAVELET

FAMILIES: dict[str, Callable[..., nn.Module]] = {
    RBF: RBFNetwork,
    TREES: Trees,
    **dict.fromkeys(DEGREES, Polynomial),
    WAVELET: WaveletNetwork,
    GRAPH: ColumnGraph,
}
CODED_AT_ONCE = 50_000


@dataclass(frozen=True)
class Shape:
    """What goes into and comes out of all of a table's networks."""

    fields: Sequence[Field]
    outputs: int
    classifies: bool

    @classmethod
    def of(cls, spec: Spec) -> Shape:
        return cls([Field(**one) for one in spec["fields"]], len(spec["classes"]), spec["problem"] != REGRESSION)

    @property
    def features(self) -> int:
        return self.around(nn.Identity()).inputs.features

    def build(self, architecture: Mapping[str, Any]) -> TableNetwork:
        arguments, model = dict(architecture), self.around(nn.Identity())
        family = FAMILIES[arguments.pop("family")]
        if embedding := arguments.pop("embedding", 0):
            levels = [len(field.levels) for field in self.fields if field.levels]
            family = partial(
                EmbeddedWaveletNetwork, numbers=len(model.inputs.numbers), levels=levels, embedding=embedding
            )
        model.network = family(model.inputs.features, self.outputs, **arguments)
        return model

    def around(self, network: nn.Module) -> TableNetwork:
        levels = [len(field.levels) for field in self.fields for _ in range(field.width)]
        starts = np.cumsum([0, *(field.width for field in self.fields)]).tolist()
        gaps = [start for start, field in zip(starts, self.fields, strict=False) if field.has_gaps]
        return TableNetwork(Inputs(levels, gaps), network, self.outputs, self.classifies)


class TableModel(Model):
    """Its network takes coded rows, and gives probabilities or amounts. For regression, `classes` are the targets."""

    hardware_for = staticmethod(hardware_for)

    takes = ("top", "threshold", "reject")

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.shape = Shape.of(spec)
        self.targets: Sequence[str] = spec["targets"]
        self.classifier = Classifier.saved_in(spec) if self.shape.classifies else None

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> TableNetwork:
        return Shape.of(spec).build(architecture)

    def predict(self, source: Any) -> NDArray[Any]:
        """For each row of a file, a DataFrame, a dict or list of dicts, or an array of the input columns in order.

        Labels that are all numbers, or True and False, come back as such. Several targets give a column each.
        """
        outputs = self._outputs(source)
        if self.classifier is None:
            return outputs[:, 0] if len(self.targets) == 1 else outputs
        return np.asarray(self.classifier.typed()[self.classifier.decide(outputs)])

    def predict_proba(self, source: Any) -> Numbers:
        """(rows, classes): the share of such rows that each class has."""
        if not self.shape.classifies:
            raise ShoalError("A regression model has no class probabilities. Call predict.")
        return self._outputs(source)

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        if (request.top or request.threshold is not None or request.reject) and not self.classifier:
            raise ShoalError(
                "--top, --threshold and --reject are for labels, and this model predicts amounts. Leave them out."
            )
        classifier = self.classifier and self.classifier.asked(request.threshold, request.reject)
        if out.resolve() in [path.resolve() for path in inputs]:
            raise ShoalError(f"--out {out} is one of the inputs. Name a new CSV file.")
        names, written = named("prediction", self.targets), 0

        def rows() -> Iterator[dict[str, Any]]:
            nonlocal written
            for path in inputs:
                progress.show("reading", str(path))
                for raw in self._coded(path, request.sheet, lambda note: progress.say(f"Note: {note}")):
                    progress.show("predicting", f"{written:,} rows done")
                    for row in outputs_of(self.network, raw, self.hardware):
                        written += 1
                        yield (
                            classifier.row(row[None], request.top)
                            if classifier
                            else dict(zip(names, row.tolist(), strict=True))
                        )

        with new_output(out) as unfinished:
            write_csv(unfinished, rows())
        return f"Wrote {written:,} prediction(s) to {out}"

    def outputs(self, columns: Sequence[Column], rows: Indices) -> Numbers:
        return np.concatenate([outputs_of(self.network, raw, self.hardware) for raw in self._parts(columns, rows)])

    def graph(self) -> Graph:
        fields, classifies = self.shape.fields, self.shape.classifies
        names = [name for field in fields for name in field.coded_names]
        low, high = np.transpose([span for field in fields for span in field.coded_spans])
        rows = TensorSpec(
            "rows", "float64", ["batch", len(names)], f"NaN where missing: {'; '.join(names)}", (low, high)
        )
        name, meaning = (
            ("probabilities", f"of each of `classes`. {decision_of(self.spec)}")
            if classifies
            else ("predictions", "of each of `targets`")
        )
        before = [step for kind, step in CODING.items() if kind in [field.kind for field in fields]]
        return Graph(self.network, [rows], TensorSpec(name, "float64", ["batch", self.shape.outputs], meaning), before)

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        return {"rows": np.concatenate(list(self._coded(source, None, _warn)))}

    def _outputs(self, source: Any) -> Numbers:
        parts = self._coded(source, None, _warn)
        return np.concatenate([outputs_of(self.network, raw, self.hardware) for raw in parts])

    def _coded(self, source: Any, sheet: str | None, say: Callable[[str], None]) -> Iterator[Numbers]:
        """A file is read a part at a time, so it may be larger than memory."""
        fields = self.shape.fields
        new = NewRows(fields, say)
        for part in sheet_parts(self._table(source), [field.name for field in fields], sheet):
            for note in part.notes:
                say(note)
            if len(part.table):
                yield from self._parts(new.columns(part), np.arange(len(part.table)))

    def _parts(self, columns: Sequence[Column], rows: Indices) -> Iterator[Numbers]:
        parts = np.split(rows, range(CODED_AT_ONCE, len(rows), CODED_AT_ONCE))
        return (coded(self.shape.fields, columns, part) for part in parts)

    def _table(self, source: Any) -> Path | pd.DataFrame:
        names = [field.name for field in self.shape.fields]
        if isinstance(source, str | PathLike):
            return Path(source)
        if isinstance(source, pd.Series) or (isinstance(source, Mapping) and not any(map(np.ndim, source.values()))):
            source = [dict(source)]
        if isinstance(source, pd.DataFrame | Mapping) or (len(source) and isinstance(source[0], Mapping)):
            return pd.DataFrame(source)
        rows = np.atleast_2d(np.asarray(source, dtype=None if isinstance(source, np.ndarray) else object))
        if rows.ndim != 2 or rows.shape[1] != len(names):
            raise ShoalError(
                f"An array needs the {len(names)} columns {listing(names, 40)}; its shape is {rows.shape}."
            )
        return pd.DataFrame(rows, columns=names)


def _warn(note: str) -> None:
    warnings.warn(note, stacklevel=6)
