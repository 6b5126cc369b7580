"""The splits in plan.json. A run keeps them for life, since its networks have seen their training samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal import __version__
from shoal.data.samples import Indices, Samples
from shoal.data.split import Fold, Split
from shoal.errors import ShoalError


def named_splits(samples: Samples, splits: Sequence[Split]) -> dict[str, Any]:
    parts = [{"train": s.folds[0].train, "validation": s.folds[0].validation, "test": s.test} for s in splits]
    named = [{part: [samples.names[index] for index in rows] for part, rows in split.items()} for split in parts]
    return {"split": named[-1], "folds": named[:-1]}


def planned_splits(samples: Samples, splits: Sequence[Split], plan: Mapping[str, Any]) -> list[Split]:
    """Today's `splits` if they are the plan's. They may differ if another release drew those."""
    saved = [*plan["folds"], plan["split"]]
    if plan["versions"]["shoal"] == __version__ or named_splits(samples, splits).items() <= plan.items():
        return list(splits)
    rows = defaultdict(list)
    for row, name in enumerate(samples.names):
        rows[name].append(row)

    def rows_of(names: Sequence[str]) -> Indices:
        if not rows.keys() >= set(names):
            raise ShoalError("This run's data is now cut into other samples, so it can't go on. Choose another --out.")
        return np.unique(np.array([row for name in names for row in rows[name]], dtype=np.intp))

    def split_of(parts: Mapping[str, Sequence[str]]) -> Split:
        train, validation = rows_of(parts["train"]), rows_of(parts["validation"])
        is_users = not plan["folds"] and "val" in samples.splits
        return Split(
            (Fold(train, validation),), train if is_users else np.union1d(train, validation), rows_of(parts["test"])
        )

    return [split_of(parts) for parts in saved]
