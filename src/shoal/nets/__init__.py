"""Plain torch modules. Nothing here reads or writes a file."""

from shoal.nets.ensemble import Ensemble
from shoal.nets.segmenter import Segmenter
from shoal.nets.unet import EncoderUNet, UNet

__all__ = ["EncoderUNet", "Ensemble", "Segmenter", "UNet"]
