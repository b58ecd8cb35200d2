"""Noise levels, and the one denoising loop."""
