"""Swarm optimizers on NumPy, and `minimize` around them."""

from shoal.swarm.afsa import AFSA
from shoal.swarm.base import Proposal, Swarm, swarm_named
from shoal.swarm.eoa import EOA
from shoal.swarm.minimize import minimize
from shoal.swarm.pso import PSO
from shoal.swarm.result import Result
from shoal.swarm.space import Categorical, Dimension, Integer, Real

__all__ = [
    "AFSA",
    "EOA",
    "PSO",
    "Categorical",
    "Dimension",
    "Integer",
    "Proposal",
    "Real",
    "Result",
    "Swarm",
    "minimize",
    "swarm_named",
]
