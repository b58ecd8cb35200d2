"""Guard a LeRobot DiffusionPolicy on gym-pusht. It needs Python 3.12 and `pip install ".[pusht]"`."""

import torch

import handrail
from handrail.tasks.pusht.policy import load, observation, stacked
from handrail.tasks.pusht.simulator import PUSHER, Episode, observed

torch.manual_seed(0)
policy, preprocess, postprocess = load()  # LeRobot's own classes, with the bundled weights
episode = Episode(seed=0, steps=80)

scene = handrail.Scene([handrail.Ball([250, 165], 20, margin=2)], robot=handrail.Disc(15))
handrail.guard(policy, scene, ["x", "y"], preprocessor=preprocess, postprocessor=postprocess, dynamics=PUSHER)

while not episode.done:
    policy.guard.current = episode.pusher  # position and velocity, for the dynamics
    batch = stacked(preprocess(observation(*observed([episode]))))
    episode.execute(postprocess(policy.predict_action_chunk(batch))[0])
    print(policy.guard.report)
print("As executed,", handrail.check(scene, episode.trace))
