"""A U-Net along time. With its defaults it has the shape of Diffuser's, whose weights it can hold."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from handrail.models.embedding import ACTIVATIONS, Embedding


def convolution(inputs: int, outputs: int, activation: str) -> nn.Sequential:
    """Convolve over five rows, normalise and activate."""
    return nn.Sequential(nn.Conv1d(inputs, outputs, 5, padding=2), nn.GroupNorm(8, outputs), ACTIVATIONS[activation]())


class Block(nn.Module):
    """Two convolutions round a skip, with the embedding added between them."""

    def __init__(self, inputs: int, outputs: int, embed: int, activation: str) -> None:
        super().__init__()
        self.first = convolution(inputs, outputs, activation)
        self.second = convolution(outputs, outputs, activation)
        self.shift = nn.Linear(embed, outputs)
        self.skip = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.second(self.first(x) + self.shift(embedding)[..., None]) + self.skip(x)


class Attention(nn.Module):
    """Linear attention along time with four heads of 32, after a norm over channels and round a skip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.enter = nn.Conv1d(width, 3 * 128, 1, bias=False)
        self.leave = nn.Conv1d(128, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.enter(self.norm(x.mT).mT).unflatten(1, (3, 4, 32)).unbind(1)
        return x + self.leave((value @ key.softmax(-1).mT @ query).flatten(1, 2) * 32**-0.5)


class Stage(nn.Module):
    """The blocks of one resolution, with attention after the first `attend` of them, then the layer that leaves it."""

    def __init__(
        self, inputs: int, outputs: int, blocks: int, embed: int, activation: str, resize: nn.Module, attend: int = 0
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(outputs if i else inputs, outputs, embed, activation) for i in range(blocks))
        self.attend, self.attention = attend, Attention(outputs) if attend else nn.Identity()
        self.resize = resize

    def forward(self, x: Tensor, embedding: Tensor) -> tuple[Tensor, Tensor]:
        for done, block in enumerate(self.blocks, 1):
            x = block(x, embedding)
            if done == self.attend:
                x = self.attention(x)
        return self.resize(x), x


class TemporalUnet(nn.Module):
    """Maps a sample (batch, time, channel) to one of the same shape.

    `patch` rows are folded into one before the first layer, which divides the work by as much.
    The horizon must be a multiple of `patch * 2 ** (len(widths) - 1)`.
    """

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        embed: int = 32,
        blocks: int = 2,
        patch: int = 1,
        activation: str = "mish",
        condition: int = 0,
        attention: bool = False,
    ) -> None:
        super().__init__()
        self.patch = patch
        self.embedding = Embedding(embed, condition, activation)
        self.activation = ACTIVATIONS[activation]()
        shared, attend = (blocks, embed, activation), blocks * attention
        sizes = list(pairwise([channels * patch, *widths]))
        self.downs = nn.ModuleList(
            Stage(a, b, *shared, nn.Conv1d(b, b, 3, 2, 1) if i < len(sizes) - 1 else nn.Identity(), attend)
            for i, (a, b) in enumerate(sizes)
        )
        self.middle = Stage(widths[-1], widths[-1], *shared, nn.Identity(), int(attention))
        self.ups = nn.ModuleList(
            Stage(2 * b, a, *shared, nn.ConvTranspose1d(a, a, 4, 2, 1), attend) for a, b in sizes[:0:-1]
        )
        self.head = nn.Sequential(
            convolution(widths[0], widths[0], activation), nn.Conv1d(widths[0], channels * patch, 1)
        )

    def forward(self, sample: Tensor, time: Tensor, condition: Tensor | None = None) -> Tensor:
        embedding = self.activation(self.embedding(time, condition))
        x = sample.reshape(len(sample), sample.shape[1] // self.patch, -1).transpose(1, 2)
        skips = []
        for stage in self.downs:
            x, skip = stage(x, embedding)
            skips.append(skip)
        x, _ = self.middle(x, embedding)
        for stage in self.ups:
            x, _ = stage(torch.cat([x, skips.pop()], 1), embedding)
        return self.head(x).transpose(1, 2).reshape(sample.shape)
