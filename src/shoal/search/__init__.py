"""Spends a budget on trials. It knows no task: it sees recipes, checkpoints and predictions."""
