"""Readers, splits and the cache. Nothing here imports torch."""
