import json
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from launchers import TORCHRUN, launch

from handrail.cli import main
from handrail.errors import InputError
from handrail.io.datasets import read_demonstrations
from handrail.models.data import Demonstrations
from handrail.models.learned import LearnedDynamics
from handrail.tasks.locomotion.agent import read_agent
from handrail.tasks.locomotion.recipe import DISCOUNT, returns
from handrail.tasks.locomotion.robots import DT, ROBOTS
from handrail.tasks.locomotion.simulator import Simulator

AGENTS = {"hopper": "files/agents/tqc_Hopper-v3.zip", "walker2d": "files/agents/sac_Walker2d-v3.zip"}


@pytest.mark.parametrize("task", ROBOTS)
def test_the_simulator_is_gymnasium_until_the_fall(task):
    legs, random = ROBOTS[task], np.random.default_rng(0)
    env, simulator = gymnasium.make(legs.environment).unwrapped, Simulator(legs)
    env.reset(seed=0)
    assert env.dt == DT
    states, actions, fell = [env.state_vector()[1:]], [], False
    while not fell:
        actions.append(random.uniform(-1, 1, len(legs.actions)))
        seen, reward, fell, _, _ = env.step(actions[-1])
        reached, earned, upright = simulator.step(states[-1][None], actions[-1][None])
        states.append(env.state_vector()[1:])
        np.testing.assert_allclose(legs.observed(reached)[0], seen, atol=1e-5)
        assert (earned[0], upright[0]) == (pytest.approx(reward, abs=1e-5), not fell)
    rolled = simulator.rollout(torch.from_numpy(states[0]), torch.from_numpy(np.stack(actions))[None])
    np.testing.assert_allclose(rolled[0], states[1:], atol=1e-5)
    assert legs.states.index("vz") == {"hopper": 6, "walker2d": 9}[task]


@pytest.mark.parametrize(("task", "least"), [("hopper", 2500), ("walker2d", 3700)])
def test_the_real_agents_earn_their_returns(shared, task, least):
    legs = ROBOTS[task]
    agent, env = (
        read_agent(shared / AGENTS[task], len(legs.states), len(legs.actions)),
        gymnasium.make(legs.environment),
    )
    (seen, _), total, ended = env.reset(seed=0), 0.0, False
    while not ended:
        seen, reward, fell, cut, _ = env.step(agent(seen))
        total, ended = total + reward, fell or cut
    assert total > least


def saved_agent(path, weights, **settings):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps({"policy_kwargs": settings}))
        with archive.open("policy.pth", "w") as file:
            torch.save(weights, file)
    return path


def test_a_ppo_agent_with_its_own_activation(tmp_path):
    body, last = torch.nn.Sequential(torch.nn.Linear(11, 8), torch.nn.ReLU()), torch.nn.Linear(8, 3)
    weights = {**body.state_dict(prefix="mlp_extractor.policy_net."), **last.state_dict(prefix="action_net.")}
    path = saved_agent(tmp_path / "a.zip", weights, activation_fn="<class 'torch.nn.modules.activation.ReLU'>")
    seen = torch.randn(5, 11)
    np.testing.assert_allclose(read_agent(path, 11, 3)(seen.numpy()), last(body(seen)).detach().clamp(-1, 1), atol=1e-6)
    with pytest.raises(InputError, match="maps 11 observations to 3 actions"):
        read_agent(path, 17, 6)


def test_an_agent_s_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(InputError, match="plain weights"):
        read_agent(saved_agent(tmp_path / "a.zip", {"actor.mu.weight": Trap()}), 11, 3)
    assert not (tmp_path / "ran").exists()


def test_returns_stop_at_a_fall_and_go_on_past_a_cut():
    rewards = np.array([1, 2, 3, 2], dtype=np.float32)
    data = Demonstrations(np.zeros((4, 1), np.float32), np.array([2, 4]), 0, rewards, np.array([True, False]))
    assert returns(data).tolist() == pytest.approx([1 + 2 * DISCOUNT, 2, 3 + 200 * DISCOUNT, 200])


def test_collect_train_and_plan(shared, tmp_path):
    data, model, scene = (str(tmp_path / name) for name in ("d.hdf5", "m", "s.toml"))
    assert main(["collect", "hopper", "--out", data]) == 2
    agent = ["--agent", str(shared / AGENTS["hopper"]), "--practice", "1"]
    assert main(["collect", "hopper", *agent, "--steps", "8000", "--out", data, "--workers", "1"]) == 0
    recorded = read_demonstrations(data)
    assert len(recorded.rows) == 8000
    rows = recorded.rows.astype(float)
    reached, rewards, _ = Simulator(ROBOTS["hopper"]).step(rows[:2000, 3:], rows[:2000, :3])
    follows = np.abs(reached - rows[1:2001, 3:]).max(1) < 0.05
    assert (np.flatnonzero(~follows) + 1).tolist() == recorded.ends[recorded.ends <= 2000].tolist()
    np.testing.assert_allclose(rewards, recorded.rewards[:2000], atol=1e-3)
    launch(TORCHRUN, "train", data, "--out", model, "--steps", "8", "--batch", "8")
    assert LearnedDynamics.load(tmp_path / "m/dynamics").uncertainty(3).min() > 0
    (tmp_path / "s.toml").write_text('task = "hopper"\nsteps = 3\n')
    assert main(["plan", scene, "--model", model, "--out", str(tmp_path)]) == 0
    assert main(["train", data, "--task", "walker2d", "--out", model + "2"]) == 2
