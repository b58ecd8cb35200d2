"""Who runs the denoising loop."""
