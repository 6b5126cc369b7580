"""The one gradient loop, and the hardware that it runs on."""
