"""Guard a plain velocity function whose actions are steps, in closed loop."""

import torch

import handrail

GOAL = torch.tensor([1.0, 0.0])


def velocity(sample, time, position):
    """Stands for your flow model. It heads for the goal in 16 equal steps; time runs from 1, noise, to 0."""
    return (sample - (GOAL - position) / 16) / time[:, None, None]


scene = handrail.Scene([handrail.Ball([0.4, 0.02], 0.1, margin=0.01)], robot=handrail.Disc(0.03))
policy = handrail.guard(velocity, scene, channels=["x", "y"], prediction="flow", actions="delta", window=slice(0, 8))

position = torch.zeros(2)
for _ in range(5):
    policy.guard.current = position
    steps = policy(torch.randn(1, 16, 2), position)
    position = position + steps[0].sum(0)
    print(policy.guard.report)
