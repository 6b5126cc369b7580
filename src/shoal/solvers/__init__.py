"""Fits models to arrays, in closed form where it can, for `fit` and for the scikit-learn estimators alike."""
