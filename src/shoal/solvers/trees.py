"""Grows gradient-boosted trees with LightGBM, on several folds in step, and turns them into tensors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray

from shoal import clock
from shoal.nets.trees import Trees

STRIDE = 10  # rounds between two looks at the validation loss
PATIENCE = 0.3  # of the best number of rounds, and three strides, that may bring no gain
WORTHWHILE = 1e-4  # of the loss: a smaller gain does not pay for more trees


class Rows(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]  # (n, targets): numbers, or one column of class numbers


def boosted(
    folds: Sequence[tuple[Rows, Rows]], classes: int, parameters: Mapping[str, Any], rounds: int, seconds: float
) -> tuple[list[Trees], int]:
    """Trees for each pair of training and validation rows, and their number of rounds. `classes` is 0 for numbers.

    The folds stop together, where their summed loss is least: a fold that chose its own stop would flatter itself.
    """
    deadline, targets, cores = clock.now() + seconds, folds[0][0].y.shape[1], torch.get_num_threads()
    parts = [(train, validation, target) for train, validation in folds for target in range(targets)]
    problem: dict[str, Any] = {"objective": "binary" if classes == 2 else "l2"}
    if classes > 2:
        problem = {"objective": "multiclass", "num_class": classes}
    threads = max(1, cores // len(parts))
    fixed = {"num_threads": threads, "deterministic": True, "force_col_wise": True, "use_missing": False, "verbose": -1}
    options = {**parameters, **problem, **fixed, "feature_pre_filter": False, "min_data_in_bin": 1}
    is_validated = len(folds[0][1].x) > 0
    done, best, least = 0, 0, np.inf
    with ThreadPoolExecutor(min(cores, len(parts)), initializer=_silence) as pool:
        boosters = list(pool.map(lambda part: _booster(options, *part), parts))
        while not done or (done < rounds and done <= best * (1 + PATIENCE) + 3 * STRIDE and clock.now() < deadline):
            stride = min(STRIDE, rounds - done)
            loss = sum(pool.map(partial(_grown, rounds=stride), boosters))
            done += stride
            if not is_validated or loss < least * (1 - WORTHWHILE):
                best, least = done, loss
        models = list(pool.map(lambda booster: booster.model_to_string(best), boosters))
    inputs, depth = folds[0][0].x.shape[1], parameters["max_depth"]
    each = [models[first : first + targets] for first in range(0, len(models), targets)]
    return [_tensors(own, inputs, classes, depth) for own in each], best


def _silence() -> None:
    """LightGBM keeps its verbosity for each thread, and sets it only on reading parameters."""
    lightgbm.Dataset(np.eye(2), params={"verbose": -1}).construct()


def _booster(options: dict[str, Any], train: Rows, validation: Rows, target: int) -> lightgbm.Booster:
    known = lightgbm.Dataset(train.x, train.y[:, target], params=options)
    booster = lightgbm.Booster(options, known)
    if len(validation.x):
        booster.add_valid(known.create_valid(validation.x, validation.y[:, target], params=options), "validation")
    return booster


def _grown(booster: lightgbm.Booster, rounds: int) -> float:
    for _ in range(rounds):
        booster.update()
    return sum(result[2] for result in booster.eval_valid())


def _tensors(models: Sequence[str], inputs: int, classes: int, depth: int) -> Trees:
    """From LightGBM's text for each target. It gives one logit for two classes, so the first class gets a bare leaf."""
    nodes = [np.array([[0.0, np.inf, 0.0, 0.0]])]  # that leaf, which also fills up a target with fewer trees
    roots, count = [], 1
    for model in models:
        own = []
        for tree in _trees_in(model):
            tree[:, 2] += count
            nodes.append(tree)
            own.append(count)
            count += len(tree)
        roots += [own[first::classes] for first in range(classes)] if classes > 2 else [own]
    roots = [[], *roots] if classes == 2 else roots
    rounds, table = max(map(len, roots)), torch.from_numpy(np.concatenate(nodes))
    trees = Trees(inputs, len(roots), depth)
    trees.roots = torch.tensor([own + [0] * (rounds - len(own)) for own in roots]).T.contiguous()
    trees.features, trees.lefts = table[:, 0].long(), table[:, 2].long()
    trees.thresholds, trees.values = table[:, 1].contiguous(), table[:, 3].contiguous()
    return trees


def _trees_in(model: str) -> Iterator[NDArray[np.float64]]:
    """Each as (nodes, 4): the feature, the threshold, the left child and the value. Split i's children lie at 2i + 1.

    LightGBM numbers splits from 0, and names leaf j as the child ~j.
    """
    names = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
    for lines in zip(*(re.findall(f"\n{name}=(.*)", model) for name in names), strict=True):
        features, thresholds, lefts, rights, values = (np.array(line.split(), dtype=float) for line in lines)
        held = np.append(0 if len(features) else -1, np.column_stack([lefts, rights])).astype(int)
        is_split, splits = held >= 0, held[held >= 0]
        tree = np.zeros((len(held), 4))
        tree[:, 1], tree[:, 2] = np.inf, np.arange(len(held))
        tree[is_split, :3] = np.column_stack([features[splits], thresholds[splits], 2 * splits + 1])
        tree[~is_split, 3] = values[~held[~is_split]]
        yield tree
