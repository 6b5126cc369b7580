"""Brings what an earlier release saved up to today's format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial

FORMAT = 2
NO_RECIPE = "-"


def model_spec(spec: dict[str, Any]) -> dict[str, Any]:
    """Format 1 balanced the classes in training, so its likeliest class is its answer.

    It knew no fill values of images, and only the usual rate of recordings, which it took for whatever gave none.
    """
    if spec["shoal_format"] > 1:
        return spec
    spec = {**spec, "class_weights": [1.0] * len(spec["classes"]), "positive": 1 if len(spec["classes"]) == 2 else None}
    if spec["kind"] == "segmentation":
        from shoal.data.segmentation.surveys import certain_fills

        spec["layout"] = {**spec["layout"], "fills": certain_fills(min(low for low, _ in spec["ranges"]))}
        spec["members"] = [_on_encoder(member) if "encoder" in member else member for member in spec["members"]]
    if spec["kind"] in ("skeleton", "video"):
        spec |= {"problem": "classification", "targets": [], "inputs": []}
    if spec["kind"] == "skeleton":
        spec["rates"] = {"undeclared": spec["rate"]}
    return spec


def _on_encoder(member: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in member.items() if name not in ("first_stage", "depth")}
    return {**kept, "stages": list(range(member["first_stage"], member["depth"])), "shortcut": False}


def plan(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one space in place of recipes, and did not keep the subjects that were trained on."""
    if saved["shoal_format"] > 1:
        return saved
    return {**saved, "space": {NO_RECIPE: saved["space"]}, "subjects": []}


def metrics(saved: dict[str, Any], trials: Sequence[FrozenTrial], maximize: bool) -> dict[str, Any]:
    """Format 1's members counted alike, and its best score against time is that of its complete trials."""
    if "recipes" in saved:
        return saved
    ends = [
        (trial.user_attrs["started"] + sum(fold["seconds"] for fold in trial.user_attrs["progress"]), trial.value)
        for trial in trials
        if trial.state.name == "COMPLETE"
    ]
    best = (np.maximum if maximize else np.minimum).accumulate([score or 0.0 for _, score in sorted(ends)]).tolist()
    winners = [{**winner, "recipe": NO_RECIPE, "weight": 1 / len(saved["winners"])} for winner in saved["winners"]]
    history = [[seconds, score] for (seconds, _), score in zip(sorted(ends), best, strict=True)]
    return {**saved, "winners": winners, "recipes": [], "history": history, "outlook": "", "prediction_seconds": None}
