"""Builds timm's networks from weights that are already at hand, never from the network."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor


def timm_model(name: str, weights: Mapping[str, Tensor] | None, **arguments: Any) -> Any:
    import timm

    if not timm.is_model(name) or ":" in name:  # a name with a prefix would make timm fetch a config
        raise ValueError(f"timm has no model named {name!r}")
    logging.getLogger("timm.models._builder").addFilter(_is_not_about_the_classifier)
    overlay = {"state_dict": dict(weights)} if weights else None
    return timm.create_model(name, pretrained=weights is not None, pretrained_cfg_overlay=overlay, **arguments)


@cache
def encoder_layout(name: str, first_stage: int, depth: int) -> dict[str, Any]:
    """`EncoderUNet`'s arguments for the stages from `first_stage` to `depth`, out of the five of a usual encoder."""
    with torch.device("meta"):
        encoder = timm_model(name, None, features_only=True)
    reductions, config = [stage["reduction"] for stage in encoder.feature_info.info], encoder.pretrained_cfg
    window = config["input_size"][-1] if config.get("fixed_input_size") else 0
    if len(set(reductions)) == 1:  # a vision transformer's blocks
        stages = {max(0, len(reductions) * stage // 5 - 1) for stage in (depth - 2, depth)}
        return {"stages": sorted(stages), "window": window, "detail": True}
    last = min(depth, len(reductions))
    return {"stages": list(range(min(first_stage, last - 1), last)), "window": window}


def _is_not_about_the_classifier(record: logging.LogRecord) -> bool:
    """timm warns that the classifier's weights have no place in an encoder, which is as it should be."""
    return not record.getMessage().startswith("Unexpected keys")
