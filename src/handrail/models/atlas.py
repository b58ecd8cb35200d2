"""A denoiser for paths through a fixed place, which learns a map of it.

Walls are fine detail in position, which a plain network picks up slowly. This one estimates the path, reads a learned
grid of features under the estimate, and corrects it, several times over. It works on the knots of a cubic B-spline,
one for every few rows, so it is small and its paths are smooth.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from handrail.models.embedding import Embedding

ROWS_PER_KNOT = 8
HEADS = 8
FEATURES = 16


class Mixer(nn.Module):
    """Mixes along time, with a learned matrix for each group of features, and then across features."""

    def __init__(self, knots: int, width: int) -> None:
        super().__init__()
        apart = torch.arange(knots) - torch.arange(knots)[:, None]
        shapes = [(-1, 0.5), (1, 0.5), (-3, 1.5), (3, 1.5), (0, 2), (-8, 4), (8, 4), (0, 16)]
        self.along = nn.Parameter(
            torch.stack(
                [(-((apart - at) / size).square() / 2).clamp(min=-12).softmax(1) for at, size in shapes]
            ).mT.contiguous()
        )
        self.across = nn.Sequential(nn.Linear(2 * width, 3 * width), nn.SiLU(), nn.Linear(3 * width, width))

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        own = torch.addcmul(shift, nn.functional.layer_norm(x, x.shape[-1:]), scale)
        mixed = own.permute(2, 0, 1).reshape(HEADS, -1, x.shape[1]) @ self.along
        return x + self.across(torch.cat([own, mixed.view(-1, *x.shape[:2]).permute(1, 2, 0)], -1))


class Atlas(nn.Module):
    """Maps a sample (batch, horizon, channel) to one of the same shape. While training, it gives every stage's.

    Args:
        place: the first of the two neighbouring channels that hold the position.
        cells: the size of the learned grid along each of them.
    """

    spline: Tensor
    fit: Tensor

    def __init__(
        self,
        channels: int,
        horizon: int,
        place: int,
        cells: Sequence[int],
        width: int,
        stages: int,
        condition: int,
        rows_per_knot: int = ROWS_PER_KNOT,
    ) -> None:
        super().__init__()
        knots, self.place = horizon // rows_per_knot + 2, slice(place, place + 2)
        apart = (torch.linspace(0.5, knots - 1.5, horizon)[:, None] - torch.arange(knots)).abs()
        spline = nn.functional.normalize((2 - apart).clamp(min=0) ** 3 - 4 * (1 - apart).clamp(min=0) ** 3, 1, 1)
        self.register_buffer("spline", spline, persistent=False)
        self.register_buffer("fit", nn.functional.normalize(spline.T, 1, 1), persistent=False)
        self.grid = nn.Parameter(0.05 * torch.randn(1, FEATURES, cells[1], cells[0]))
        self.embedding = Embedding(width, condition + 2 * FEATURES, "silu")
        self.modulation = nn.Linear(width, 4 * stages * width)
        self.trust = nn.Linear(width, channels)
        self.position = nn.Parameter(0.2 * torch.randn(knots, width))
        self.enter = nn.Linear(channels, width)
        self.reads = nn.ModuleList(nn.Linear(FEATURES + channels, width) for _ in range(stages - 1))
        self.mixers = nn.ModuleList(Mixer(knots, width) for _ in range(2 * stages))
        self.writes = nn.ModuleList(nn.Linear(width, channels) for _ in range(stages))

    def _look(self, rows: Tensor) -> Tensor:
        """The grid's features (batch, row, feature) under the positions of `rows`."""
        places = rows[None, ..., self.place].detach()
        return 8 * nn.functional.grid_sample(self.grid, places, padding_mode="border", align_corners=True)[0].permute(
            1, 2, 0
        )

    def forward(self, sample: Tensor, time: Tensor, condition: Tensor) -> Tensor:
        ends = self._look(sample[:, :: sample.shape[1] - 1]).flatten(1)
        embedding = nn.functional.silu(self.embedding(time, torch.cat([2 * condition, ends], 1)))[:, None]
        scales, shifts = self.modulation(embedding).chunk(2, -1)
        modulation = list(
            zip((1 + scales).chunk(len(self.mixers), -1), shifts.chunk(len(self.mixers), -1), strict=True)
        )
        knots = _along_time(self.fit, sample)
        x, estimates = self.enter(2 * knots) + self.position, [knots * self.trust(embedding)]
        for stage, write in enumerate(self.writes):
            if stage:
                x = x + self.reads[stage - 1](torch.cat([self._look(estimates[-1]), 2 * estimates[-1]], -1))
            for i in (2 * stage, 2 * stage + 1):
                x = self.mixers[i](x, *modulation[i])
            estimates.append(torch.add(estimates[-1], write(x), alpha=0.2))
        return _along_time(self.spline, torch.stack(estimates[1:]) if self.training else estimates[-1])


def _along_time(matrix: Tensor, rows: Tensor) -> Tensor:
    """`matrix @ rows`, as one product and not one a sample."""
    return nn.functional.linear(rows.mT.contiguous(), matrix).mT.contiguous()
