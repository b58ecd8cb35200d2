"""A residual perceptron over a whole short sample: the cheapest network for chunks of a few dozen rows."""

from torch import Tensor, nn

from handrail.models.embedding import Embedding


class ResidualMlp(nn.Module):
    """Maps a sample (batch, horizon, channel) to one of the same shape."""

    def __init__(
        self, channels: int, horizon: int, width: int, blocks: int, embed: int = 64, condition: int = 0
    ) -> None:
        super().__init__()
        self.embedding = Embedding(embed, condition, "silu")
        self.enter = nn.Linear(horizon * channels, width)
        self.shifts = nn.Linear(embed, width * blocks)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.leave = nn.Linear(width, horizon * channels)

    def forward(self, sample: Tensor, time: Tensor, condition: Tensor | None = None) -> Tensor:
        shifts = self.shifts(self.embedding(time, condition)).chunk(len(self.blocks), -1)
        x = self.enter(sample.flatten(1))
        for block, shift in zip(self.blocks, shifts, strict=True):
            x = x + block(x + shift)
        return self.leave(x).view_as(sample)
