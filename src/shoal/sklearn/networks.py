"""What makes one of the table networks a scikit-learn regressor or classifier. Torch is imported by `fit`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

if TYPE_CHECKING:
    from torch import nn

    from shoal.solvers.examples import Examples

Floats = NDArray[np.float64]


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """A fitted one has `network_`, a torch module from X as float64 to the targets or to logits."""

    random_state: Any

    def _network(self, examples: Examples, seed: int) -> nn.Module:
        raise NotImplementedError

    def _fit(self, x: Floats, y: Floats, weights: Floats, classifies: bool) -> Self:
        import torch

        from shoal.solvers.examples import Examples

        x_, y_, weights_ = (torch.tensor(np.ascontiguousarray(part), dtype=torch.float64) for part in (x, y, weights))
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.network_ = self._network(Examples(x_, y_, weights_ / weights_.mean(), classifies), seed).eval()
        return self

    def _outputs(self, X: Any) -> Floats:
        from shoal.solvers.inference import hardware_for, outputs_of

        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return outputs_of(self.network_, x, hardware_for("cpu"))


class Regressor(MultiOutputMixin, RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self._is_flat = y.ndim == 1
        return self._fit(x, y.reshape(len(y), -1), np.ones(len(y)), classifies=False)

    def predict(self, X: Any) -> Floats:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_flat else outputs


class Classifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    class_weight: Any

    def fit(self, X: Any, y: Any) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        one_hot = np.eye(len(self.classes_))[numbers]
        return self._fit(x, one_hot, compute_sample_weight(self.class_weight, y), classifies=True)

    def predict_proba(self, X: Any) -> Floats:
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        numbers = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[numbers])


def check_number(name: str, value: Any, least: float, whole: bool = False) -> None:
    if not isinstance(value, int | np.integer if whole else int | float | np.number) or not value >= least:
        raise ValueError(f"{name} must be a {'whole number' if whole else 'number'}, {least:g} or more; not {value!r}.")
