"""Spends a budget on trials. It knows no task: it sees settings, checkpoints and statistics."""
