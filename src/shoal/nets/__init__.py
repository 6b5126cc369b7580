"""Plain torch modules. Nothing here reads or writes a file."""

from shoal.nets.bilstm import BiLSTM
from shoal.nets.ensemble import Ensemble
from shoal.nets.movement import MovementClassifier
from shoal.nets.rbf import RBFNetwork
from shoal.nets.sbgc_lstm import SBGCLSTM
from shoal.nets.unet import EncoderUNet, Segmenter, UNet
from shoal.nets.wavelet import WaveletNetwork

__all__ = [
    "SBGCLSTM",
    "BiLSTM",
    "EncoderUNet",
    "Ensemble",
    "MovementClassifier",
    "RBFNetwork",
    "Segmenter",
    "UNet",
    "WaveletNetwork",
]
