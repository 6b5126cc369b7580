"""Solves or trains a table's models. Nothing is learned from a test row, scaling included."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shoal.data.cache import MappedFile, Slot
from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.nets.tabular import ColumnGraph, TableNetwork
from shoal.nets.wavelet import WaveletNetwork
from shoal.options import Options
from shoal.search.contract import Job, Size
from shoal.search.recipes import Settings
from shoal.solvers import polynomial, rbf
from shoal.solvers.examples import Examples, standardised
from shoal.solvers.inference import outputs_of
from shoal.solvers.ridge import Penalty
from shoal.solvers.spreads import learned_spreads, usual_distance
from shoal.solvers.wavelet import table_loss
from shoal.targets.classes import Classes
from shoal.targets.metrics import Predictions
from shoal.targets.regression import Regression
from shoal.tasks.model import Spec
from shoal.tasks.table.model import Shape, TableModel
from shoal.tasks.table.recipes import DEGREES, RBF, TREES, WAVELET, architecture_of
from shoal.tasks.trainer import FullTraining, Solved, Trainer, start_at_prior
from shoal.training.loop import TrainingSpec, seeded

VALIDATED, VALIDATED_OUTPUTS = 20_000, 500_000  # rows, and their outputs; past either, evenly spaced rows are
SCALED_ON = 50_000  # rows
RIDGE_CHOSEN_ON = 700  # rows
ROWS_A_SPREAD = 30  # from which spreads are too few to fit the rows, so that all folds may share them
MORE_ROUNDS = 1.15  # of boosting, on all rows than on a fold's


@dataclass
class _Scaled:
    """All rows under one transform, which every trial shares."""

    frame: TableNetwork  # with its inputs and its scale learned, and no network yet
    examples: Examples
    spreads: dict[tuple[str, int], Tensor] = field(default_factory=dict)


class TableTrainer(Trainer):
    """`scaled_on` are the first fold's training rows."""

    model = TableModel
    full_training = FullTraining(steps=1200, fewest_epochs=6)

    def __init__(
        self,
        file: MappedFile,
        slot: Slot,
        spec: Spec,
        target: Classes | Regression,
        scaled_on: Indices,
        options: Options,
    ) -> None:
        super().__init__(spec, options.device)
        self.file, self.slot, self.shape, self.target = file, slot, Shape.of(spec), target
        self.scaled_on, self.seed, self.features = scaled_on, options.seed, self.shape.features
        self._kept: dict[str, _Scaled] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_kept": {}}

    def architecture(self, settings: Settings) -> dict[str, Any]:
        return architecture_of(settings)

    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        examples, network = self._scaled(settings).examples[train], self.network(settings).network
        assert isinstance(network, WaveletNetwork | ColumnGraph)
        if fresh:
            few = examples.some(2000, np.random.default_rng(seed)).x.float()
            if isinstance(network, WaveletNetwork):
                network.scatter(few, settings["dilation"])
            else:
                network.connect(few)
        if isinstance(self.target, Classes):
            start_at_prior(network.output_biases, self.target.prior(train))
        device, y = self.hardware.device, examples.y if self.shape.classifies else examples.y.float()
        examples = replace(
            examples, x=examples.x.float().to(device), y=y.to(device), weights=examples.weights.to(device)
        )
        loss = table_loss(network, examples, settings["batch_size"], settings["noise"], seed)
        return TrainingSpec(self._framed(settings, network), loss, settings["learning_rate"], settings["weight_decay"])

    def solver(self, settings: Settings) -> Callable[[Job], Solved]:
        self._scaled(settings)
        if settings["family"] == TREES:
            from shoal.solvers.trees import boosted

            return partial(self._boosted, boosted)
        solve = self._rbf if settings["family"] == RBF else self._polynomial
        return lambda job: Solved([self._framed(settings, solve(job, fold.train)) for fold in job.folds], {})

    def validate(self, network: nn.Module, fold: Fold) -> Predictions:
        rows = validated_rows(fold, self.shape.outputs)
        return self.target.predictions(rows, outputs_of(network, self.file[self.slot][rows], self.hardware))

    def size(self, settings: Settings) -> Size:
        family, rows, features, outputs = settings["family"], len(self.scaled_on), self.features, self.shape.outputs
        if family == RBF:
            units = min(settings.get("units") or settings["centres"], self.slot.shape[0])
            return Size(units * (features + outputs), rbf.solving_seconds(rows, features, outputs, units))
        if family in DEGREES:
            terms = polynomial.terms_of(features, DEGREES[family])
            return Size(
                (terms + 1) * outputs, rbf.PRODUCT * min(rows, polynomial.MOST_ROWS) * terms * min(rows, terms) * 4
            )
        if family == TREES:  # they stop when their time is up, so none is too dear
            trees = ceil(MORE_ROUNDS * settings["rounds"]) * (1 if outputs == 2 and self.shape.classifies else outputs)
            return Size(trees * (2 * settings["leaves"] - 1), 0.3)
        with seeded(0, self.hardware):
            parameters = sum(parameter.numel() for parameter in self.network(settings).parameters())
        return Size(parameters, parameters + (50_000 if family == WAVELET else 0))  # a small one's step is all overhead

    def _boosted(self, boosted: Callable[..., tuple[list[Any], int]], job: Job) -> Solved:
        from shoal.solvers.trees import Rows

        settings, examples = job.settings, self._scaled(job.settings).examples
        x = examples.x.numpy()
        y = self.target.numbers[:, None] if isinstance(self.target, Classes) else examples.y.numpy()
        pairs = [(fold.train, validated_rows(fold, self.shape.outputs)) for fold in job.folds]
        folds = [tuple(Rows(x[rows], y[rows]) for rows in pair) for pair in pairs]
        parameters = {
            "num_leaves": settings["leaves"],
            "max_depth": settings["tree_depth"],
            "min_data_in_leaf": settings["leaf_rows"],
            "feature_fraction_bynode": settings["column_share"],
            "bagging_fraction": settings["row_share"],
            "bagging_freq": 1,
            "lambda_l2": settings["leaf_decay"],
            "extra_trees": settings["random_splits"],
            "learning_rate": settings["shrinkage"],
            "seed": job.seed,
        }
        rounds = settings["rounds"] if len(job.folds[0].validation) else ceil(MORE_ROUNDS * settings["rounds"])
        classes = self.shape.outputs if self.shape.classifies else 0
        each, rounds = boosted(folds, classes, parameters, rounds, job.goal * len(folds))
        return Solved([self._framed(settings, trees) for trees in each], {"rounds": rounds})

    def _polynomial(self, job: Job, train: Indices) -> nn.Module:
        examples = self._scaled(job.settings).examples[train[:: ceil(len(train) / polynomial.MOST_ROWS)]]
        penalty = Penalty(smoothing=max(job.settings["smoothing"], 1e-6), chosen_on=RIDGE_CHOSEN_ON)
        degree = DEGREES[job.settings["family"]]
        return polynomial.solved(examples.to(self.hardware.device, torch.float64), degree, penalty, job.seed)

    def _rbf(self, job: Job, train: Indices) -> nn.Module:
        """Least squares would all but ignore a rare class, so its rows weigh more. The logits then give that back."""
        settings = job.settings
        centres = settings.get("units") or settings["centres"]
        examples, lifts = self._weighted(settings, train, centres)
        spreads = examples.x.new_full([examples.x.shape[1]], usual_distance(examples.x))
        if settings["relevance"]:
            learned = self._spreads(settings, train)
            shaped = learned ** settings["relevance"]
            spreads = shaped * usual_distance(examples.x / shaped) / usual_distance(examples.x / learned)
        penalty = Penalty(None if settings["smoothing"] else 0.0, settings["smoothing"], RIDGE_CHOSEN_ON)
        design = rbf.Design(settings["basis"], centres, penalty, settings["solver"] == "grown")
        network = rbf.solved(examples, settings["spread"] * spreads, design, job.seed)[0]
        network.bias = network.bias - lifts.log()
        return network

    def _weighted(self, settings: Settings, train: Indices, centres: int) -> tuple[Examples, Tensor]:
        rows = np.sort(np.random.default_rng(self.seed).permutation(train)[: rbf.rows_for(centres)])
        examples = self._scaled(settings).examples[rows].to(self.hardware.device, torch.float64)
        if not isinstance(self.target, Classes):
            return examples, examples.y.new_ones(1)
        lifts = examples.y.new_tensor(self.target.weights(train))
        weights = examples.y @ lifts
        return replace(examples, weights=weights / weights.mean()), lifts

    def _spreads(self, settings: Settings, train: Indices) -> Tensor:
        rows = self.scaled_on if len(self.scaled_on) >= ROWS_A_SPREAD * self.features else train
        basis = "gaussian" if settings["basis"] == "gaussian" else "matern"  # which serves the others too
        known, key = self._scaled(settings).spreads, (basis, hash(rows.tobytes()))
        if key not in known:
            known[key] = learned_spreads(self._weighted(settings, rows, 0)[0], basis, self.seed)
        return known[key]

    def _framed(self, settings: Settings, network: nn.Module) -> TableNetwork:
        model = deepcopy(self._scaled(settings).frame)
        model.network = network
        return model

    def _scaled(self, settings: Settings) -> _Scaled:
        """Trees see only the order of an input's values, so they take the transform that is cheapest."""
        transform = settings.get("transform", "standard")
        if transform not in self._kept:
            frame, raw, rows = self.shape.around(nn.Identity()), self.file[self.slot], self.scaled_on
            frame.inputs.learn(torch.from_numpy(raw[rows[:: ceil(len(rows) / SCALED_ON)]]), transform == "unskewed")
            dtype = torch.float64 if len(raw) <= SCALED_ON else torch.float32  # exact fits need every digit
            x = torch.empty(len(raw), self.features, dtype=dtype)
            for first in range(0, len(raw), SCALED_ON):
                x[first : first + SCALED_ON] = frame.inputs(torch.tensor(raw[first : first + SCALED_ON]))
            if isinstance(self.target, Classes):
                y = torch.eye(self.shape.outputs, dtype=torch.uint8)[self.target.numbers]
            else:
                _, frame.offset, frame.scale = standardised(torch.from_numpy(self.target.numbers[rows]))
                y = (torch.tensor(self.target.numbers) - frame.offset) / frame.scale
            self._kept[transform] = _Scaled(frame, Examples(x, y, torch.ones(len(x)), self.shape.classifies))
        return self._kept[transform]


def validated_rows(fold: Fold, outputs: int) -> Indices:
    return fold.validation[:: 1 + len(fold.validation) // (1 + min(VALIDATED, VALIDATED_OUTPUTS // outputs))]
