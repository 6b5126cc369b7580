"""What the report says of the scores and of the search: its progress, what mattered, and how to repeat it."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from shoal.options import Options, flag
from shoal.progress import format_number
from shoal.run.migrations import NO_RECIPE
from shoal.run.scores import EVENT_SCORES, class_table, group_of, signed_percent, subject_rows, subjects_right
from shoal.targets.figures import Table

MOST_SUBJECTS = 300
Saved = Mapping[str, Any]

MEANINGS = {
    "mean_iou": "Each class's overlap of predicted and true area, averaged over the classes; 1 is perfect.",
    "mean_dice": "Each class's Dice score, a kinder measure of overlap than IoU, averaged; 1 is perfect.",
    "accuracy": "The share of answers that are right.",
    "balanced_accuracy": "Each class's share of right answers, averaged, so that a rare class counts as much.",
    "auc": "How often a positive sample gets a higher probability than a negative one; 0.5 is chance.",
    "log_loss": "How surprised the model is by the truth; 0 is perfect.",
    "kappa": "Agreement with the true grade, where a far miss counts most; 0 is chance, and 1 is perfect.",
    "rmse": "The size of a typical error, in the target's unit. Large errors count most.",
    "mae": "The mean size of an error, in the target's unit.",
    "r2": "The share of the target's variation that the model explains; 1 is perfect.",
}
FEWEST_TRIALS = 8  # from which anything can be said of a setting
MOST_TRIALS = 300  # that are listed


def score_tables(metrics: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not metrics["samples"]:
        return []
    header, *rows = class_table(metrics)
    is_classes = header[0] == "class"
    if is_classes and len(rows) > 12:
        rows.sort(key=lambda row: 2.0 if row[1] is None else row[1])
    caption = "On the test set" + (", the weakest first." if is_classes and len(rows) > 12 else ".")
    tables = [Table(f"By {header[0]}", caption, header, rows, bars=1 if is_classes else None)]
    if len(events := metrics.get("events", {})) > 1:
        tables.append(_events(events, metrics["positive"], group_of(metrics) if metrics["subjects"] else "scene"))
    elif subjects := sorted(metrics["subjects"].items(), key=lambda subject: subject[1]):
        shown = subjects[:: 1 + len(subjects) // (MOST_SUBJECTS + 1)]
        some = f" {len(shown)} of {len(subjects)} are shown." * (len(shown) < len(subjects))
        caption = f"On the test set, the lowest first.{some}"
        tables.append(
            Table(
                f"By {group_of(metrics)}",
                caption,
                [group_of(metrics), metrics.get("subjects_title", metrics["title"])],
                shown,
                bars=1,
            )
        )
    if rates := metrics.get("reject"):
        caption = (
            "What predict --reject would do to the test set. A stand-in for an unknown class is each sample without "
            "its own class's probability, so the last column is an estimate."
        )
        rows = [
            [f"{one['share']:g}", _percent(one["known_rejected"]), _percent(one["unknown_passed"])] for one in rates
        ]
        tables.append(
            Table("Saying that it does not know", caption, ["--reject", "known, refused", "unknown, passed"], rows)
        )
    if timeline := metrics.get("timeline"):
        caption = f"Of {timeline['events']} true spans, each found at an overlap of {timeline['overlap']:.0%}."
        rows = [[key.replace("_", " ").replace("f1", "F1"), timeline[key]] for key in EVENT_SCORES]
        tables.insert(0, Table("By events", f"{caption} The other scores are by time.", ["", "value"], rows))
    if confounds := metrics.get("confounds"):
        scored = {"the model": {**metrics["test"], "subject_level": metrics.get("subject_level")}}
        scored |= {f"{name} alone": scores for name, scores in confounds.items()}
        rows = [
            [name, own[metrics["metric"]], *([subjects_right(own["subject_level"])] if own["subject_level"] else [])]
            for name, own in scored.items()
        ]
        caption = "A linear model of these alone, on the same test set. If it comes close, the model may rest on them."
        tables.insert(0, Table("Confounds", caption, ["from", metrics["title"], ""][: len(rows[0])], rows))
    if level := metrics.get("subject_level"):
        caption = f"Each test subject's recordings are pooled: {subjects_right(level)}."
        tables.insert(
            0, Table("One answer for each subject", caption, ["", "value", "95% interval"], subject_rows(metrics))
        )
    return [table.saved() for table in tables]


def highlights(metrics: Saved) -> list[dict[str, str]]:
    """How well the class that is looked for was found, in words for someone who did not train the model."""
    if not (found := metrics.get("found")):
        return []
    name, area = metrics["positive"], "The mapped area, against the true one."
    if "true_hectares" in found:
        area = f"{found['predicted_hectares']:,.1f} hectares were mapped, and {found['true_hectares']:,.1f} are true."
    entries = [
        (
            f"IoU of class {name}",
            format_number(found["iou"]),
            "How much the mapped and the true area overlap; 1 is perfect.",
        ),
        ("Precision", _percent(found["precision"]), "Of what was mapped, this much is right."),
        ("Recall", _percent(found["recall"]), "Of what is there, this much was found."),
        ("Error in area", signed_percent(found["area_error"]), area),
    ]
    return [{"title": title, "value": value, "meaning": meaning} for title, value, meaning in entries]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _events(events: Saved, positive: str, called: str) -> Table:
    ranked = sorted(events.items(), key=lambda event: 2.0 if event[1]["iou"] is None else event[1]["iou"])
    rows = [
        [name, found["iou"], found["precision"], found["recall"], signed_percent(found["area_error"])]
        for name, found in ranked[:MOST_SUBJECTS]
    ]
    caption = f"For the class {positive} on the test set, the weakest first."
    return Table(f"By {called}", caption, [called, "IoU", "precision", "recall", "area"], rows)


def search_figures(plan: Saved, metrics: Saved, trials: Sequence[FrozenTrial], clock: Saved) -> list[dict[str, Any]]:
    figures, title = [], metrics.get("title", plan["metric"])
    if metrics.get("recipes"):
        figures.append(_recipes(metrics, title))
    if len(metrics.get("history", [])) > 1:
        caption = f"The ensemble's validation score, each time that it was chosen anew. {metrics['outlook']}"
        drawn = {"type": "progress", "metric": title, "history": metrics["history"]}
        figures.append({"title": "The score against time", "caption": caption, **drawn})
    recipe = metrics["winners"][0]["recipe"] if metrics else None
    scored = [trial for trial in trials if trial.state == TrialState.COMPLETE and _recipe_of(trial) == recipe]
    if shares := _what_mattered(scored):
        caption = (
            f"For the heaviest member's recipe: the share of the order of its {len(scored)} complete trials that each "
            "setting explains alone, beyond chance. With so few trials, it is a hint."
        )
        figures.append(Table("The settings that mattered", caption, ["setting", "share"], shares, bars=1).saved())
    if phases := [(phase, seconds) for phase, seconds in clock.get("phases", {}).items() if seconds >= 0.05]:
        rows = [(phase, f"{seconds:,.1f}", seconds / sum(dict(phases).values())) for phase, seconds in phases]
        caption = "Over every command that worked on this run."
        figures.append(Table("Where the time went", caption, ["step", "seconds", "share"], rows, bars=2).saved())
    return figures


def member_rows(plan: Saved, metrics: Saved) -> list[dict[str, Any]]:
    return [{**one, "changes": _changes(plan, one["recipe"], one["settings"])} for one in metrics["winners"]]


def trial_rows(plan: Saved, trials: Sequence[FrozenTrial]) -> list[dict[str, Any]]:
    """Only a complete trial shows a score, since the others were trained less, or scored on fewer samples."""
    states = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "stopped early", TrialState.FAIL: "failed"}

    def row(trial: FrozenTrial) -> dict[str, Any]:
        recipe = _recipe_of(trial)
        changes = _changes(plan, recipe, trial.user_attrs["settings"])
        return {
            "number": trial.number,
            "recipe": recipe,
            "state": states.get(trial.state, "paused"),
            "score": trial.value if trial.state == TrialState.COMPLETE else None,
            "changes": "; ".join(filter(None, [changes, trial.user_attrs.get("cause")])),
        }

    return [row(trial) for trial in trials[:MOST_TRIALS]]


def command_of(plan: Saved, metrics: Saved) -> str:
    """Files go by their names alone, since a report is passed on."""
    words, usual = ["shoal", "fit", plan.get("data", "DATA")], Options().lasting()
    for name, value in {**plan["options"], **(metrics or plan).get("budget", {})}.items():
        if value is None or value == usual.get(name):
            continue
        if name in ("bones", "area", "time"):
            value = f"{value:g}s" if name == "time" else PurePath(value).name
        if name == "names":
            value = ",".join(f"{key}={text}" for key, text in value.items())
        values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        for one in values if isinstance(values, list) else [values]:
            words += [flag(name)] if one is True else [flag(name), str(one)]
    return shlex.join(words)


def _recipe_of(trial: FrozenTrial) -> str:
    return str(trial.user_attrs.get("recipe", NO_RECIPE))


def _changes(plan: Saved, recipe: str, settings: Saved) -> str:
    space = plan["space"][recipe]
    return (
        ", ".join(f"{k}={_short(v)}" for k, v in settings.items() if v != space.get(k, {}).get("default"))
        or "the defaults"
    )


def _recipes(metrics: Saved, title: str) -> dict[str, Any]:
    rows = [(r["name"], r["trials"], f"{r['seconds']:,.1f}", r["loss"], r["validation"]) for r in metrics["recipes"]]
    rows.append(("the ensemble", "", "", metrics["validation_loss"], metrics["validation"][metrics["metric"]]))
    caption = (
        "Each recipe's best trial before the final training, if it was completed on the ensemble's validation samples. "
        "Choices go by the least loss on these, so only the test score tells how the model does."
    )
    return Table("The recipes", caption, ["recipe", "trials", "seconds", "loss", title], rows).saved()


def _what_mattered(trials: Sequence[FrozenTrial]) -> list[tuple[str, float]]:
    """The adjusted R2 of the trials' ranks: on a number's ranks, or on a choice's groups."""
    settings, scores = pd.DataFrame([t.params for t in trials]), pd.Series([t.value for t in trials], dtype=float)
    shares = {}
    for name in settings:
        values = settings[name].dropna()
        ranks, distinct = scores[values.index].rank(), values.nunique()
        if len(values) < FEWEST_TRIALS or distinct < 2 or ranks.nunique() < 2:
            continue
        if pd.api.types.is_any_real_numeric_dtype(values):
            explained, terms = np.corrcoef(values.rank(), ranks)[0, 1] ** 2, 1
        else:
            explained, terms = ranks.groupby(values).transform("mean").var() / ranks.var(), distinct - 1
        shares[str(name)] = float(1 - (1 - explained) * (len(values) - 1) / max(1, len(values) - 1 - terms))
    return sorted(((name, share) for name, share in shares.items() if share > 0.02), key=lambda row: -row[1])[:8]


def _short(value: Any) -> str:
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)
