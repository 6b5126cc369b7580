"""Finds timm's pretrained weights on the Hugging Face hub: in its local cache, or else by one download."""

import re
from pathlib import Path

from shoal.data.cache import MappedFile
from shoal.errors import ShoalError

WEIGHTS = "model.safetensors"
PATIENCE = 5.0  # seconds for the hub to answer


def fetch_weights(name: str) -> MappedFile:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(f"timm/{name}", WEIGHTS) if re.fullmatch(r"\w+\.\w+", name) else None
    if isinstance(cached, str):  # which saves the seconds that timm takes to import
        return MappedFile(Path(cached))
    repository = _repository(name)
    if isinstance(cached := hub.try_to_load_from_cache(repository, WEIGHTS), str):
        return MappedFile(Path(cached))
    try:
        # The download itself retries for a long time when there is no network; this does not.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, WEIGHTS), timeout=PATIENCE)
        return MappedFile(Path(hub.hf_hub_download(repository, WEIGHTS)))
    except Exception as error:  # offline mode, DNS, proxies and HTTP each have errors of their own
        raise ShoalError(f"The pretrained weights of {name} can't be downloaded ({type(error).__name__}).") from None


def _repository(name: str) -> str:
    import timm

    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        config = None
    if config is None or not config.hf_hub_id:
        raise ShoalError(f"timm has no pretrained model named {name!r}. Try one like resnet34.a1_in1k.")
    return str(config.hf_hub_id)
