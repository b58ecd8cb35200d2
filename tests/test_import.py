"""The oracle evaluates Diffuser's networks straight from its keys, and makes up each weight as it first needs it."""

import math

import h5py
import numpy as np
import pytest
import torch
from torch.nn import functional as f

from handrail.cli import main
from handrail.errors import InputError
from handrail.io.datasets import read_demonstrations
from handrail.models.model import Model
from handrail.sampling.noise import cosine_schedule
from handrail.tasks.importing import convert


class Oracle:
    def __init__(self, widths=(16, 32, 64), attention=False):
        self.weights, self.widths, self.attention = {}, widths, attention
        self.generator = torch.Generator().manual_seed(0)

    def get(self, key, *shape):
        fresh = torch.randn(shape, generator=self.generator) / math.sqrt(math.prod(shape[1:]))
        return self.weights.setdefault(f"model.{key}", fresh)

    def layer(self, operation, key, x, width, *kernel, **options):
        weight = self.get(f"{key}.weight", width, x.shape[1], *kernel)
        return operation(x, weight, self.get(f"{key}.bias", width), **options)

    def convolve(self, key, x, width):
        x = self.layer(f.conv1d, f"{key}.block.0", x, width, 5, padding=2)
        return f.mish(f.group_norm(x, 8, *(self.get(f"{key}.block.2.{part}", width) for part in ("weight", "bias"))))

    def block(self, key, x, t, width):
        shift = self.layer(f.linear, f"{key}.time_mlp.1", f.mish(t), width)[..., None]
        y = self.convolve(f"{key}.blocks.1", self.convolve(f"{key}.blocks.0", x, width) + shift, width)
        return y + (x if x.shape[1] == width else self.layer(f.conv1d, f"{key}.residual_conv", x, width, 1))

    def attend(self, key, x):
        if not self.attention:
            return x
        width = x.shape[1]
        y = (x - x.mean(1, True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
        y = y * self.get(f"{key}.fn.norm.g", 1, width, 1) + self.get(f"{key}.fn.norm.b", 1, width, 1)
        mixed = f.conv1d(y, self.get(f"{key}.fn.fn.to_qkv.weight", 384, width, 1))
        q, k, v = (part.reshape(len(x), 4, 32, -1) for part in mixed.chunk(3, 1))
        y = torch.einsum("bhdn,bhen,bhdm->bhem", k.softmax(-1), v, q / math.sqrt(32)).reshape(len(x), 128, -1)
        return x + self.layer(f.conv1d, f"{key}.fn.fn.to_out", y, width, 1)

    def pair(self, key, x, t, width):
        return self.block(f"{key}.1", self.block(f"{key}.0", x, t, width), t, width)

    def halve(self, key, x):
        return self.layer(f.conv1d, f"{key}.conv", x, x.shape[1], 3, stride=2, padding=1)

    def embed(self, time):
        angles = time[:, None] * 1e4 ** -torch.linspace(0, 1, self.widths[0] // 2)
        t = self.layer(f.linear, "time_mlp.1", torch.cat([angles.sin(), angles.cos()], 1), 4 * self.widths[0])
        return self.layer(f.linear, "time_mlp.3", f.mish(t), self.widths[0])

    def planner(self, sample, time):
        x, t, skips = sample.mT, self.embed(time), []
        for i, width in enumerate(self.widths):
            skips.append(x := self.attend(f"downs.{i}.2", self.pair(f"downs.{i}", x, t, width)))
            x = x if width == self.widths[-1] else self.halve(f"downs.{i}.3", x)
        x = self.block("mid_block2", self.attend("mid_attn", self.block("mid_block1", x, t, width)), t, width)
        for i, width in enumerate(self.widths[-2::-1]):
            x = self.attend(f"ups.{i}.2", self.pair(f"ups.{i}", torch.cat([x, skips.pop()], 1), t, width))
            x = self.layer(f.conv_transpose1d, f"ups.{i}.3.conv", x, width, 4, stride=2, padding=1)
        return self.layer(f.conv1d, "final_conv.1", self.convolve("final_conv.0", x, width), sample.shape[2], 1).mT

    def value(self, sample, time):
        x, t = sample.mT, self.embed(time)
        for i, width in enumerate(self.widths):
            x = self.halve(f"blocks.{i}.2", self.pair(f"blocks.{i}", x, t, width))
        for i in (1, 2):
            x = self.halve(f"mid_down{i}", self.block(f"mid_block{i}", x, t, width >> i))
        x = self.layer(f.linear, "final_block.0", torch.cat([x.flatten(1), t], 1), x[0].numel() // 2)
        return self.layer(f.linear, "final_block.2", f.mish(x), 1)[:, 0]

    def save(self, path, schedule=None):
        state = {**self.weights, "alphas_cumprod": cosine_schedule(20).float() if schedule is None else schedule}
        torch.save({"step": 1, "model": {key: 0 * value for key, value in state.items()}, "ema": state}, path)
        return path


SAMPLE, TIME = torch.randn(2, 32, 14, generator=torch.Generator().manual_seed(1)), torch.tensor([3, 17])


@pytest.fixture
def data(tmp_path):
    random = np.random.default_rng(0)
    with h5py.File(tmp_path / "hopper.hdf5", "w") as file:
        file["actions"], file["observations"] = random.uniform(-1, 1, (200, 3)), random.normal(1, 0.2, (200, 11))
    return tmp_path / "hopper.hdf5"


@pytest.mark.parametrize("attention", [False, True])
def test_a_locomotion_planner_and_its_value_model(tmp_path, data, attention):
    planner, critic = Oracle(attention=attention), Oracle()
    clean, value = planner.planner(SAMPLE, TIME), critic.value(SAMPLE, TIME)
    files = [planner.save(tmp_path / "p.pt"), "--value", critic.save(tmp_path / "v.pt"), "--data", data]
    assert main(["import", "diffuser", *map(str, files), "--task", "hopper", "--out", str(tmp_path / "m")]) == 0
    model = Model.load(tmp_path / "m")
    torch.testing.assert_close(model(SAMPLE, TIME), clean, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(Model.load(tmp_path / "m/value")(SAMPLE, TIME), value, atol=1e-3, rtol=1e-3)
    scaled = model.normalizer.normalized(torch.from_numpy(read_demonstrations(data).rows))
    assert scaled.mean(0).abs().max() < 1e-4
    assert (scaled.std(0, correction=0) - 1).abs().max() < 1e-4
    assert not model.config.clip
    assert model.pinned.nonzero().tolist() == [[0, column] for column in range(3, 14)]
    (tmp_path / "s.toml").write_text('task = "hopper"\nsteps = 2\n')
    assert main(["plan", str(tmp_path / "s.toml"), "--model", str(tmp_path / "m"), "--out", str(tmp_path)]) == 0


def test_the_reference_maze_model_denoises_its_data(shared, tmp_path):
    convert(shared / "reference/state_0.pt", shared / "reference/maze.hdf5", "maze-large", tmp_path)
    model = Model.load(tmp_path)
    assert (model.config.horizon, model.config.steps, model.config.pinned_rows) == (384, 256, [0, 383])
    rows = read_demonstrations(shared / "reference/maze.hdf5").rows
    clean, level = model.normalizer.normalized(torch.from_numpy(rows[None, :384])), model.level(60)
    noisy = level.signal * clean + level.noise * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    error = model(torch.where(model.pinned, clean, noisy), torch.tensor([60])) - clean
    assert error[0, 1:-1, 2:4].std() < 0.1 * level.noise


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_bad_checkpoints_are_named_and_leave_nothing(tmp_path, data):
    planner, critic = Oracle(), Oracle()
    planner.planner(SAMPLE, TIME), critic.value(SAMPLE, TIME)
    good, value = planner.save(tmp_path / "p.pt"), critic.save(tmp_path / "v.pt")
    torch.save({"ema": Trap(tmp_path / "ran")}, tmp_path / "code.pt")
    torch.save({"weight": torch.zeros(1)}, tmp_path / "other.pt")
    (tmp_path / "text.pt").write_text("hello")
    cases = [
        ({"state": tmp_path / "code.pt"}, "plain weights"),
        ({"state": tmp_path / "text.pt"}, "plain weights"),
        ({"state": tmp_path / "other.pt"}, "not a Diffuser checkpoint"),
        ({"state": tmp_path / "absent.pt"}, "No such file"),
        ({"state": planner.save(tmp_path / "linear.pt", torch.linspace(1, 0, 20))}, "cosine"),
        ({"state": value}, "is a value model"),
        ({"value": good}, "not a value model"),
        ({"value": value, "horizon": 64}, "horizon 64"),
        ({"horizon": 30}, "multiple of 4"),
        ({"task": "walker2d"}, "14 channels"),
        ({"task": "hoper"}, "Did you mean 'hopper'"),
    ]
    for change, cause in cases:
        with pytest.raises(InputError, match=cause):
            convert(**{"state": good, "data": data, "task": "hopper", "out": tmp_path / "m", **change})
    assert not (tmp_path / "m").exists()
    assert not (tmp_path / "ran").exists()
