"""Exact networks for data that lies close to a straight line, and a check that shares nothing with Handrail's."""

import numpy as np
import torch
from diffusers import DDIMScheduler, DDPMScheduler, FlowMatchEulerDiscreteScheduler

import handrail
from handrail.methods import METHODS

ROWS, SPREAD, RADIUS = 16, 0.02, 0.2
LINE = torch.stack([torch.linspace(-0.8, 0.8, ROWS), torch.full((ROWS,), 0.05)], -1)
START = [-0.9, 0.05]
XY = ["x", "y"]
GUARDING = [name for name in METHODS if handrail.get_method(name).search != "route"]
KINDS = [(name, p) for name in ("ddpm", "ddim") for p in ("epsilon", "sample", "v_prediction")] + [("flow", "flow")]


def ball(center=(0.0, 0.0), radius=RADIUS, **options):
    return handrail.Scene([handrail.Ball(center, radius, **options)])


def far():
    return ball((30.0, 30.0))


def wall(x=0.0):
    return handrail.Scene([handrail.Limit(on=["x"], max=x)])


def noise(batch=1, columns=2, seed=0):
    return torch.randn(batch, ROWS, columns, generator=torch.Generator().manual_seed(seed))


def predict(sample, signal, level, prediction, mean=LINE, spread=SPREAD):
    """The best output for Gaussian data, where sample = signal * clean + level * epsilon."""
    epsilon = level * (sample - signal * mean) / ((signal * spread) ** 2 + level**2)
    clean = mean + signal * spread**2 * (sample - signal * mean) / ((signal * spread) ** 2 + level**2)
    outputs = {"sample": clean, "epsilon": epsilon, "v_prediction": signal * epsilon - level * clean}
    return outputs.get(prediction, epsilon - clean)


def flow(mean=LINE, spread=SPREAD):
    return lambda sample, time: predict(sample, 1 - time[0], time[0], "flow", mean, spread)


def make(name, prediction, **options):
    if name == "flow":
        return FlowMatchEulerDiscreteScheduler(**options)
    cls = DDPMScheduler if name == "ddpm" else DDIMScheduler
    return cls(100, beta_schedule="squaredcos_cap_v2", prediction_type=prediction, **options)


def output(scheduler, sample, time, mean=LINE, spread=SPREAD):
    if not hasattr(scheduler, "alphas_cumprod"):
        return predict(sample, 1 - time / 1000, time / 1000, "flow", mean, spread)
    alpha = scheduler.alphas_cumprod[time]
    return predict(sample, alpha.sqrt(), (1 - alpha).sqrt(), scheduler.config.prediction_type, mean, spread)


def denoise(scheduler, sample=None, mean=LINE, spread=SPREAD, steps=10, **options):
    """A user's own loop."""
    sample, generator = noise() if sample is None else sample, torch.Generator().manual_seed(1)
    scheduler.set_timesteps(steps)
    for time in scheduler.timesteps:
        predicted = output(scheduler, sample, time, mean, spread).to(sample.dtype)
        sample = scheduler.step(predicted, time, sample, generator=generator, **options)[0]
    return sample


def gap(path, center=(0.0, 0.0), radius=RADIUS, start=None):
    """The exact distance from a polyline to a disc."""
    points = np.asarray(torch.as_tensor(path).double())[:, :2]
    points = (points if start is None else np.vstack([np.asarray(start)[:2], points])) - np.asarray(center)
    first, chord = points[:-1], np.diff(points, axis=0)
    share = (-(first * chord).sum(1) / np.maximum((chord**2).sum(1), 1e-300)).clip(0, 1)
    return np.linalg.norm(first + share[:, None] * chord, axis=1).min() - radius
