"""What skeletons and video share: each file becomes a sequence, and each sequence gets one label."""
