"""Recordings of joints over time."""
