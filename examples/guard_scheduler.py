"""Guard a diffusers scheduler inside your own denoising loop."""

import torch
from diffusers import DDIMScheduler

import handrail

LINE = torch.stack([torch.linspace(-0.8, 0.8, 16), torch.zeros(16)], dim=-1)


def network(sample, timestep):
    """Stands for your model. Its clean estimate is always a straight line through the origin."""
    return LINE.expand_as(sample)


scene = handrail.Scene([handrail.Ball([0.0, 0.05], 0.2)])
scheduler = handrail.guard(DDIMScheduler(prediction_type="sample"), scene, channels=["x", "y"])

scheduler.set_timesteps(10)
sample = torch.randn(1, 16, 2)
for timestep in scheduler.timesteps:
    sample = scheduler.step(network(sample, timestep), timestep, sample).prev_sample
print(scheduler.guard.report)
