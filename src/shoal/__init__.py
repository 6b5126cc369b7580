"""Shoal: a swarm designs and trains a neural network for your data.

Names are imported on first use, so `import shoal` loads neither torch nor Optuna.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shoal.version import __version__ as __version__

if TYPE_CHECKING:
    from shoal.api import evaluate, export, fit, inspect, load
    from shoal.errors import ShoalError
    from shoal.swarm import Categorical, Integer, Real, minimize

__all__ = ["Categorical", "Integer", "Real", "ShoalError", "evaluate", "export", "fit", "inspect", "load", "minimize"]

_HOMES = {
    "api": ("evaluate", "export", "fit", "inspect", "load"),
    "errors": ("ShoalError",),
    "swarm": ("Categorical", "Integer", "Real", "minimize"),
}


def __getattr__(name: str) -> Any:
    if name in ("nets", "optuna", "sklearn", "swarm"):
        return import_module(f"shoal.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"shoal.{home}"), name)
    raise AttributeError(f"module 'shoal' has no attribute {name!r}")
