"""Guard a policy that has a `noise_scheduler`, as those of diffusion_policy and DP3 do."""

import torch
from diffusers import DDPMScheduler

import handrail


class Pixels:
    def unnormalize(self, sample):
        return 256 * (sample + 1)


class Policy:
    """Stands for your policy. It moves from left to right across a table of 512 pixels."""

    n_obs_steps, n_action_steps, action_dim = 2, 12, 2

    def __init__(self):
        self.noise_scheduler = DDPMScheduler(20, prediction_type="sample")
        self.normalizer = {"action": Pixels()}

    def predict_action(self, obs_dict):
        sample = torch.randn(1, 16, 2)
        clean = torch.stack([torch.linspace(-0.8, 0.8, 16), torch.zeros(16)], dim=-1)[None]
        for timestep in self.noise_scheduler.timesteps:
            sample = self.noise_scheduler.step(clean, timestep, sample).prev_sample
        return {"action": self.normalizer["action"].unnormalize(sample)[:, 1:13]}


scene = handrail.Scene([handrail.Ball([256, 250], 40)], robot=handrail.Disc(15))
policy = handrail.guard(Policy(), scene, channels=["x", "y"])

actions = policy.predict_action({"agent_pos": torch.tensor([[[40.0, 256.0], [50.0, 256.0]]])})["action"]
print(policy.guard.report)
