"""Shoal's swarms and table networks for scikit-learn."""

from shoal.sklearn.rbf import RBFClassifier, RBFRegressor
from shoal.sklearn.search import SwarmSearchCV
from shoal.sklearn.wavelet import WaveletClassifier, WaveletRegressor

__all__ = ["RBFClassifier", "RBFRegressor", "SwarmSearchCV", "WaveletClassifier", "WaveletRegressor"]
