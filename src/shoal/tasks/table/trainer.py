"""Solves or trains a table's networks. Everything that is learned, scaling included, comes from training rows."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shoal import clock
from shoal.data.cache import MappedFile, Slot
from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.nets.tabular import ColumnGraph, TableNetwork
from shoal.nets.wavelet import WaveletNetwork
from shoal.options import Options
from shoal.search.contract import Job, Outcome, Size, Work
from shoal.search.space import Settings
from shoal.solvers.examples import Examples, standardised
from shoal.solvers.inference import outputs_of
from shoal.solvers.rbf import Recipe, enough_rows, learned_spreads, solved, usual_distance
from shoal.solvers.wavelet import table_loss
from shoal.targets.classes import Classes
from shoal.targets.metrics import Statistics
from shoal.targets.regression import Regression
from shoal.tasks.model import Spec
from shoal.tasks.table.model import Shape, TableModel
from shoal.tasks.table.space import RBF, WAVELET, architecture_of
from shoal.tasks.trainer import Trainer, start_at_prior
from shoal.training.loop import TrainingSpec, checkpoint_of, seeded

VALIDATED = 20_000  # rows; past this, evenly spaced ones are
SCALED_ON = 50_000  # rows
KEPT_BYTES = 500e6


@dataclass
class _Training:
    """One fold's rows under one transform, which all of its trials share."""

    frame: TableNetwork  # with its inputs and its scale learned, and no network yet
    examples: Examples
    spreads: dict[str, Tensor] = field(default_factory=dict)


class TableTrainer(Trainer):
    model = TableModel
    enough = (20, inf)

    def __init__(
        self, file: MappedFile, slot: Slot, spec: Spec, target: Classes | Regression, options: Options
    ) -> None:
        super().__init__(spec, options.device)
        self.file, self.slot, self.shape, self.target, self.options = file, slot, Shape.of(spec), target, options
        self._kept: dict[tuple[str, int], _Training] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_kept": {}}

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return architecture_of(settings)

    def advance(self, job: Job) -> Outcome:
        if job.settings["family"] != RBF:
            return super().advance(self._shortened(job))
        started = clock.now()
        network = self._solved(job.settings, job.fold.train)
        done, validating = Work(1.0, clock.now() - started), clock.now()
        statistics = self.validate(network, job.fold) if len(job.fold.validation) else None
        return Outcome(checkpoint_of(network), done, True, statistics, clock.now() - validating, solved=True)

    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        training = self._training(settings, train)
        model = deepcopy(training.frame)
        network = model.network = self.network(settings).network
        assert isinstance(network, WaveletNetwork | ColumnGraph)
        if fresh:
            few = training.examples.some(2000, np.random.default_rng(seed)).x.float().cpu()
            if isinstance(network, WaveletNetwork):
                network.scatter(few, settings["dilation"])
            else:
                network.connect(few)
        if isinstance(self.target, Classes):
            start_at_prior(network.output_biases, self.target.prior(train))
        x, y, weights = training.examples.x.float(), training.examples.y, training.examples.weights.float()
        examples = Examples(x, y if self.shape.classifies else y.float(), weights, self.shape.classifies)
        loss = table_loss(network, examples, settings["batch_size"], settings["noise"], seed)
        return TrainingSpec(model, loss, settings["learning_rate"], settings["weight_decay"])

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        return 1.0 if settings["family"] == RBF else super().enough_epochs(settings, train)

    def validate(self, network: nn.Module, fold: Fold) -> Statistics:
        """Rows that are passed over repeat a neighbour's statistics."""
        stride = ceil(len(fold.validation) / VALIDATED)
        rows = fold.validation[::stride]
        outputs = outputs_of(network, self.file[self.slot][rows], self.hardware)
        statistics = self.target.statistics(rows, outputs, self.target.spec(fold.train))
        return statistics.repeat(stride)[: len(fold.validation)]

    def size(self, settings: Settings) -> Size:
        """Each family's cost is about 1 at its defaults."""
        with seeded(0, self.hardware):
            model = self.network(settings)
        if settings["family"] == RBF:
            units = min(settings.get("units") or settings["centres"], self.slot.shape[0])
            return Size(units * (model.inputs.features + self.shape.outputs), 1.0)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        units = settings["copies"] * settings["width"] * settings["depth"] / 384 if settings["family"] == WAVELET else 2
        return Size(parameters, units)

    def _solved(self, settings: Settings, train: Indices) -> TableNetwork:
        """Least squares would all but ignore a rare class, so its rows weigh more. The logits then give that back."""
        training = self._training(settings, train)
        centres, seed = settings.get("units") or settings["centres"], self.options.seed
        examples = enough_rows(training.examples, centres, np.random.default_rng(seed))
        examples = examples.to(self.hardware.device, torch.float64)
        lifts = examples.y.new_tensor(self.target.weights(train)) if isinstance(self.target, Classes) else None
        if lifts is not None:
            weights = examples.y @ lifts
            examples = replace(examples, weights=weights / weights.mean())
        spreads = examples.x.new_full([examples.x.shape[1]], usual_distance(examples.x))
        if settings["relevance"]:
            basis = "gaussian" if settings["basis"] == "gaussian" else "matern"  # which serves the others too
            if basis not in training.spreads:
                training.spreads[basis] = learned_spreads(examples, basis, seed)
            shaped = training.spreads[basis] ** settings["relevance"]
            spreads = (
                shaped * usual_distance(examples.x / shaped) / usual_distance(examples.x / training.spreads[basis])
            )
        ridge = None if settings["smoothing"] else 0.0
        recipe = Recipe(settings["basis"], centres, settings["solver"] == "grown", 0.0, ridge, settings["smoothing"])
        model = deepcopy(training.frame)
        network = model.network = solved(examples, settings["spread"] * spreads, recipe, seed)[0]
        if lifts is not None:
            network.bias = network.bias - lifts.log()
        return model.to(self.hardware.device)

    def _training(self, settings: Settings, train: Indices) -> _Training:
        key = settings["transform"], hash(train.tobytes())
        if key not in self._kept:
            if sum(kept.examples.x.nbytes for kept in self._kept.values()) > KEPT_BYTES:
                self._kept.clear()
            self._kept[key] = self._prepared(settings["transform"], train)
        return self._kept[key]

    def _prepared(self, transform: str, train: Indices) -> _Training:
        frame, raw = self.shape.around(nn.Identity()), self.file[self.slot]
        frame.inputs.learn(torch.from_numpy(raw[train[:: ceil(len(train) / SCALED_ON)]]), transform == "unskewed")
        parts = np.array_split(train, ceil(len(train) / SCALED_ON))
        dtype = torch.float64 if len(train) <= SCALED_ON else torch.float32  # exact fits need every digit
        x = torch.cat([frame.inputs(torch.from_numpy(raw[part])).to(dtype) for part in parts])
        if isinstance(self.target, Classes):
            y = torch.eye(self.shape.outputs, dtype=torch.uint8)[self.target.numbers[train]]
        else:
            y, frame.offset, frame.scale = standardised(torch.from_numpy(self.target.numbers[train]))
        device = self.hardware.device
        weights = torch.ones(len(train), device=device)
        return _Training(frame, Examples(x.to(device), y.to(device), weights, self.shape.classifies))

    def _shortened(self, job: Job) -> Job:
        """A final training far longer than the trial that was validated would overfit."""
        if job.cool_from is None or job.unit != "seconds" or not job.done.epochs:
            return job
        enough = self.enough_epochs(job.settings, job.fold.train) * job.done.seconds / job.done.epochs
        return replace(job, goal=min(job.goal, max(2 * job.cool_from, enough)))
