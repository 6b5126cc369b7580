"""Large tables: a whole fit, and reading beside pandas. Scores are in suite.py.

python benchmarks/tables.py large | reading
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import fitted, measured, record


def shoal_fit(path, target, budget, *options):
    run = fitted(path, "--target", target, "--time", budget, *options)
    winners = [winner["settings"]["family"] for winner in run["winners"]]
    return {name: run[name] for name in ("score", "seconds", "gigabytes", "trials")} | {"winners": winners}


def large():
    """Friedman's first function with 25 idle columns and noise of 1, which is the least RMSE there can be."""
    import pyarrow as pa
    import pyarrow.csv
    from sklearn.datasets import make_friedman1

    with tempfile.TemporaryDirectory() as folder:
        x, y = make_friedman1(1_000_000, 30, noise=1.0, random_state=0)
        pyarrow.csv.write_csv(pa.table({**{f"x{n}": one for n, one in enumerate(x.T)}, "y": y}), Path(folder, "a.csv"))
        megabytes = round(Path(folder, "a.csv").stat().st_size / 1e6)
        record("tables_large", megabytes=megabytes, **shoal_fit(Path(folder, "a.csv"), "y", "2m"))


def reading():
    """`shoal inspect` on a million rows, beside pandas' `read_csv`: each a whole command, with its imports."""
    rng, count = np.random.default_rng(0), 1_000_000
    numbers = pd.DataFrame(rng.normal(50, 10, (count, 31)).round(4)).add_prefix("x").rename(columns={"x30": "y"})
    mixed = numbers.iloc[:, 16:].assign(
        **{f"c{n}": rng.choice(["north", "south", "far east"], count) for n in range(4)},
        day=(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=count), "D")),
        gaps=numbers.x0.where(numbers.x1 > 40),
    )
    forms = {"numbers": (numbers, {}), "mixed": (mixed, {}), "decimal commas": (mixed, {"sep": ";", "decimal": ","})}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        for name, (frame, form) in forms.items():
            frame.to_csv(path, index=False, **form)
            ours = measured("-m", "shoal", "inspect", path, "--target", "y")[1:]
            theirs = measured("-c", f"import pandas; pandas.read_csv({str(path)!r}, **{form})")[1:]
            record("tables_reading", data=name, megabytes=round(path.stat().st_size / 1e6), shoal=ours, pandas=theirs)


if __name__ == "__main__":
    {part.__name__: part for part in (large, reading)}[sys.argv[1]](*sys.argv[2:])
