"""How much a table's model relies on each input."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from shoal.data.samples import Indices
from shoal.data.table.columns import Column
from shoal.data.table.schema import coded
from shoal.errors import listing
from shoal.targets.figures import Table
from shoal.tasks.contract import Explanation

if TYPE_CHECKING:
    from shoal.tasks.table.model import TableModel

SHUFFLED = 2500  # rows times inputs
FEWEST_ROWS, MOST_INPUTS = 20, 600
SHOWN = 20


def shuffled_rows(inputs: int) -> int:
    return max(FEWEST_ROWS, SHUFFLED // inputs) if inputs <= MOST_INPUTS else 0


def explain_inputs(model: TableModel, columns: Sequence[Column], rows: Indices) -> Explanation:
    """Each input is shuffled among the rows in turn. No answers are needed, so a model's memory of them can't count."""
    from shoal.nets import RBFNetwork
    from shoal.solvers.inference import outputs_of

    lines = []
    if held := [len(module.centres) for module in model.network.modules() if isinstance(module, RBFNetwork)]:
        lines.append(
            f"The model holds {max(held):,} training rows as its RBF centres, and whoever has it can read them. "
            "If they are confidential, fit with --model trees or --model wavelet."
        )
    if not (count := shuffled_rows(len(columns))):
        return Explanation(lines)
    chosen = np.random.default_rng(0).permutation(rows)[:count]
    raw = coded(model.shape.fields, columns, chosen)
    owners = np.repeat(np.arange(len(columns)), [field.width for field in model.shape.fields])
    before = outputs_of(model.network, raw, model.hardware)
    scale = 1.0 if model.shape.classifies else np.where(before.std(axis=0) > 0, before.std(axis=0), 1.0)
    shuffled = np.where(owners == np.arange(len(columns))[:, None, None], np.roll(raw, 1, axis=0), raw)
    after = outputs_of(model.network, shuffled.reshape(-1, raw.shape[1]), model.hardware)
    moves = np.abs((after.reshape(-1, *before.shape) - before) / scale).mean(axis=(1, 2))
    shares = moves / (moves.sum() or 1.0)
    ranked = [(columns[place].name, float(shares[place])) for place in np.argsort(-shares, kind="stable")[:SHOWN]]
    lines.append(f"The inputs that move the answers most: {listing([f'{n} {share:.0%}' for n, share in ranked[:6]])}")
    caption = f"Each input's share of how far the answers move when one is shuffled among {len(chosen)} rows."
    return Explanation(lines, [Table("The inputs that it relies on", caption, ["input", "share"], ranked, bars=1)])
