"""Shoal's swarms for scikit-learn."""

from shoal.sklearn.search import SwarmSearchCV

__all__ = ["SwarmSearchCV"]
