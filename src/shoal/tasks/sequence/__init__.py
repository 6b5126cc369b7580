"""What skeletons, series and video share: each file becomes a sequence, and each sequence gets one answer."""
