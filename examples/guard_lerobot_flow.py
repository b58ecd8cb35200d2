"""Guard one of LeRobot's flow policies: `python guard_lerobot_flow.py CHECKPOINT`, for pi0, pi0.5 or SmolVLA."""

import sys

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors

import handrail

checkpoint = sys.argv[1]
policy = get_policy_class(PreTrainedConfig.from_pretrained(checkpoint).type).from_pretrained(checkpoint)
preprocess, postprocess = make_pre_post_processors(policy.config, checkpoint)

observation = {key: torch.zeros(feature.shape) for key, feature in policy.config.input_features.items()}
scene = handrail.Scene([handrail.Limit(on=["shoulder"], min=-0.2, max=0.2)])
handrail.guard(policy, scene, channels=["shoulder"], preprocessor=preprocess, postprocessor=postprocess)

action = postprocess(policy.select_action(preprocess(observation | {"task": "pick up the cube"})))
print(policy.guard.report)
