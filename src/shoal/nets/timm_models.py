"""Builds timm's networks from weights that are already at hand, never from the network."""

import logging
from collections.abc import Mapping
from typing import Any

from torch import Tensor


def timm_model(name: str, weights: Mapping[str, Tensor] | None, **arguments: Any) -> Any:
    import timm

    if not timm.is_model(name) or ":" in name:  # a name with a prefix would make timm fetch a config
        raise ValueError(f"timm has no model named {name!r}")
    logging.getLogger("timm.models._builder").addFilter(_is_not_about_the_classifier)
    overlay = {"state_dict": dict(weights)} if weights else None
    return timm.create_model(name, pretrained=weights is not None, pretrained_cfg_overlay=overlay, **arguments)


def _is_not_about_the_classifier(record: logging.LogRecord) -> bool:
    """timm warns that the classifier's weights have no place in an encoder, which is as it should be."""
    return not record.getMessage().startswith("Unexpected keys")
