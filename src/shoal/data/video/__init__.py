"""Video clips: decoding, the cache of what is extracted from them, and landmarks."""
