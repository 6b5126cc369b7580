"""The suite's data sets, each written out with a split that no copy crosses.

Constants are chosen on the sets of the "tuning" half alone.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA


@dataclass(frozen=True)
class Set:
    kind: str
    half: str
    path: str
    targets: tuple[str, ...] = ()
    classifies: bool = False
    options: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()  # groups of a manifest that has no split


def table(half, path, *targets, classifies=False, options=()):
    return Set("table", half, path, targets, classifies, options)


TUNING, HELD_OUT = "tuning", "held out"
SETS = {
    "meats": table(TUNING, "tables/meats.csv", "fat"),
    "energy": table(TUNING, "tables/energy.csv", "heating"),
    "german": table(TUNING, "tables/german.csv", "risk", classifies=True),
    "power": table(TUNING, "tables/power.csv", "output"),
    "hpc": table(TUNING, "tables/hpc.csv", "class", classifies=True),
    "concrete": table(TUNING, "concrete/concrete.csv", "strength"),
    "bank": table(TUNING, "bank_marketing/bank.csv", "y", classifies=True),
    "chem_yield": table(TUNING, "tables/chem_yield.csv", "yield"),
    "hypothyroid": table(HELD_OUT, "tables/hypothyroid.csv", "Class", classifies=True),
    "phoneme": table(HELD_OUT, "tables/phoneme.csv", "sound", classifies=True),
    "taxis": table(HELD_OUT, "tables/taxis.csv", "fare"),
    "ames": table(HELD_OUT, "tables/ames.csv", "Sale_Price"),
    "wine": table(HELD_OUT, "wine_quality_red/winequality-red.csv", "quality"),
    "penguins": table(HELD_OUT, "penguins/penguins.csv", "species", classifies=True),
    "energy2": table(HELD_OUT, "tables/energy2.csv", "heating", "cooling"),
    "bolts": table(HELD_OUT, "tables/bolts.csv", "T20BOLT", options=("--drop", "RUN")),
    "sacramento": table(HELD_OUT, "tables/sacramento.csv", "price"),
    "ucla": Set("skeleton", TUNING, "nw_ucla"),
    "turning": Set("skeleton", TUNING, "remap/turning"),
    "gait": Set("skeleton", TUNING, "pathological_gait"),
    "sit_to_stand": Set("skeleton", HELD_OUT, "remap/sit_to_stand"),
    "wlasl": Set("video", HELD_OUT, "wlasl100"),
    "ombria": Set("segmentation", TUNING, "ombria_s2"),
    "dubai": Set(
        "segmentation",
        TUNING,
        "dubai_aerial",
        options=("--ignore", "#9B9B9B", "--ignore", "#000000"),
        tested=("tile2", "tile5"),
    ),
    "camvid": Set("segmentation", TUNING, "camvid", options=("--ignore", "11")),
    "sources": Set("segmentation", HELD_OUT, "ombria_sources"),
}
NINE = "meats,energy,german,hypothyroid,phoneme,power,hpc,taxis,ames"


def split_table(name):
    """Of the shuffled rows, every fifth is tested, unless its inputs also occur in training."""
    chosen = SETS[name]
    rows = pd.read_csv(DATA / chosen.path, sep=None, engine="python")
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))].reset_index(drop=True)
    is_test = np.arange(len(rows)) % 5 == 4
    inputs = pd.util.hash_pandas_object(rows.drop(columns=list(chosen.targets)), index=False)
    is_copy = is_test & inputs.isin(inputs[~is_test])
    return rows.join(pd.Series(np.where(is_test, "test", "train"), name="split"))[~is_copy]


def manifest(name):
    """With absolute paths, and the suite's split."""
    chosen = SETS[name]
    rows = pd.read_csv(DATA / chosen.path / "labels.csv")
    for column in rows.filter(regex="^(path|mask)"):
        rows[column] = [DATA / chosen.path / cell for cell in rows[column]]
    return rows.assign(split=np.where(rows["group"].isin(chosen.tested), "test", "train")) if chosen.tested else rows


def arguments(name, folder):
    """What `shoal fit` is given. A split of the suite's own is written into `folder`."""
    chosen, written = SETS[name], Path(folder, "data.csv")
    if chosen.kind == "table":
        split_table(name).to_csv(written, index=False)
        problem = ("--metric", "accuracy") if chosen.classifies else ("--problem", "regression")
        return [
            written,
            *(word for target in chosen.targets for word in ("--target", target)),
            *problem,
            *chosen.options,
        ]
    metric = () if chosen.kind == "segmentation" else ("--metric", "accuracy")
    if chosen.tested:
        manifest(name).to_csv(written, index=False)
    return [written if chosen.tested else DATA / chosen.path, *metric, *chosen.options]
