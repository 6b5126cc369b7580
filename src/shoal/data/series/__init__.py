"""Reads channels over time: joint angles, force plates and wearables."""
