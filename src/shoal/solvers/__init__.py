"""Fits RBF and wavelet networks to arrays, for `fit` and for the scikit-learn estimators alike."""
