"""The swarms as an Optuna sampler, and the pruner that goes with it."""

from shoal.optuna.pruner import SwarmPruner
from shoal.optuna.sampler import SwarmSampler

__all__ = ["SwarmPruner", "SwarmSampler"]
