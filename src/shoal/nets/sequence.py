"""The shape that the classifiers of skeletons and of video share."""

from torch import Tensor, nn

from shoal.nets.bilstm import BiLSTM
from shoal.nets.rocket import Rocket
from shoal.nets.sbgc_lstm import SBGCLSTM


def view_places(window: float) -> list[float]:
    """Where a prediction's windows lie, from 0 (the start) to 1 (the end): as many as cover the clip twice."""
    count = min(9, round(2 / window))
    return [0.5] if window > 0.97 else [place / (count - 1) for place in range(count)]


class SequenceClassifier(nn.Module):
    """It reads `frames` frames from a window over the share `window` of a clip.

    Training augments a clip between `aligned` and `features`.
    """

    frames: int
    window: float
    network: SBGCLSTM | BiLSTM | Rocket
    standardise: nn.BatchNorm1d

    def forward(self, clips: Tensor, seconds: Tensor) -> Tensor:
        """(batch, frames, ...), and the seconds between frames -> (batch, classes)"""
        probabilities: Tensor = self.network(self.features(self.aligned(clips), seconds))
        return probabilities

    def aligned(self, clips: Tensor) -> Tensor:
        return clips

    def features(self, clips: Tensor, seconds: Tensor) -> Tensor:
        raise NotImplementedError


class FrameClassifier(SequenceClassifier):
    """A classifier of each frame's backbone features.

    `centring` is the share of the clip's mean feature that is taken off, and with it the room and the clothes.
    """

    def __init__(self, features: int, frames: int, window: float, centring: float, network: BiLSTM | Rocket) -> None:
        super().__init__()
        self.frames, self.window, self.centring = frames, window, centring
        self.standardise = nn.BatchNorm1d(features, eps=1e-4, affine=False)
        self.network = network

    def features(self, clips: Tensor, seconds: Tensor) -> Tensor:
        centred = clips - self.centring * clips.mean(dim=1, keepdim=True)
        standard: Tensor = self.standardise(centred.flatten(0, 1)).view_as(clips)
        return standard.clamp(-8.0, 8.0)
