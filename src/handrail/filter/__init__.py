"""The safety filter: the last thing before the robot. It knows nothing of diffusion."""
