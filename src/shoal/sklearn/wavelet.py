"""Wavelet networks as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

from shoal.errors import unknown
from shoal.sklearn.networks import Classifier, Regressor, check_number

if TYPE_CHECKING:
    from torch import nn

    from shoal.solvers.examples import Examples

DILATION = 2.0


@dataclass(repr=False, eq=False)
class _Wavelet:
    wavelet: str = "morlet"
    _: KW_ONLY
    width: int | None = None
    depth: int = 1
    solver: str = "adam"
    max_iter: int = 1000
    copies: int = 4
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    batch_size: int = 128
    random_state: Any = 0

    def _network(self, examples: Examples, seed: int) -> nn.Module:
        from shoal.nets.tabular import Inputs, TableNetwork
        from shoal.solvers.examples import standardised
        from shoal.solvers.inference import hardware_for
        from shoal.solvers.wavelet import swarm_weights
        from shoal.training.loop import seeded

        self._check()
        inputs = Inputs([0] * examples.x.shape[1])
        inputs.learn(examples.x, unskew=False)
        y, offset, scale = standardised(examples.y)
        examples = replace(examples, x=inputs(examples.x), y=examples.y if examples.classifies else y)
        with seeded(seed, hardware_for("cpu")):
            if self.solver == "afsa":
                network = swarm_weights(examples, self.width or 8, self.depth, self.wavelet, 10 * self.max_iter, seed)
            else:
                network = self._trained(examples, seed)
        model = TableNetwork(inputs, network.double(), len(scale), classifies=False)
        if not examples.classifies:
            model.offset, model.scale = offset, scale
        self.n_iter_ = self.max_iter
        return model

    def _trained(self, examples: Examples, seed: int) -> Any:
        import torch

        from shoal.nets import WaveletNetwork
        from shoal.solvers.inference import hardware_for
        from shoal.solvers.wavelet import table_loss
        from shoal.training.loop import Training, TrainingSpec

        hardware = hardware_for("cpu")
        examples = examples.to(hardware.device, torch.float32)
        sizes = examples.x.shape[1], examples.y.shape[1], self.width or 48, self.depth
        network = WaveletNetwork(*sizes, self.wavelet, self.copies)
        network.scatter(examples.x[:: 1 + len(examples) // 2000], DILATION)
        loss = table_loss(network, examples, self.batch_size, 0.0, seed)
        with torch.enable_grad():
            Training(TrainingSpec(network, loss, self.learning_rate, self.weight_decay), hardware, seed).run(
                lambda steps, _: min(1.0, 2 * (1 - steps / self.max_iter)) if steps < self.max_iter else None
            )
        return network

    def _check(self) -> None:
        from shoal.nets.wavelet import WAVELETS

        for name, value, known in (("wavelet", self.wavelet, WAVELETS), ("solver", self.solver, ("adam", "afsa"))):
            if value not in known:
                raise unknown(name, value, known)
        check_number("width", 1 if self.width is None else self.width, 1, whole=True)
        for name in ("depth", "max_iter", "copies", "batch_size"):
            check_number(name, getattr(self, name), 1, whole=True)
        for name in ("learning_rate", "weight_decay"):
            check_number(name, getattr(self, name), 0)


@dataclass(repr=False, eq=False)
class WaveletRegressor(_Wavelet, Regressor):
    """A network of wavelets with learned translations and dilations. It standardises X and y itself.

    >>> import numpy as np
    >>> x = np.linspace(0, 6, 60)[:, None]
    >>> WaveletRegressor(max_iter=300).fit(x, np.sin(x[:, 0])).score(x, np.sin(x[:, 0])) > 0.99
    True

    Args:
        wavelet: "morlet", "mexican-hat" or "logistic", which makes it an ordinary multi-layer network.
        width: Units in each of `depth` layers: by default 48, or 8 for the swarm.
        solver: "adam" takes `max_iter` steps, and averages `copies` networks. With "afsa", the fish swarm tries
            10 x `max_iter` sets of hidden weights for one network, on up to 2,000 rows.
    """


@dataclass(repr=False, eq=False)
class WaveletClassifier(_Wavelet, Classifier):
    """`WaveletRegressor`'s network under a softmax. `class_weight` is None, "balanced" or a dict."""

    _: KW_ONLY
    class_weight: Any = None
