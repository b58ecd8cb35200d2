"""A motion in physical units: straight lines between rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from handrail.arrays import Values
from handrail.errors import unknown


@dataclass
class Trajectory:
    """Rows (row, channel) with named channels and, if known, a time for each. Plans hold tensors."""

    rows: Values
    channels: Sequence[str]
    times: Values | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, *channels: str) -> Values:
        """The named columns, (row, len(channels))."""
        for channel in channels:
            if channel not in self.channels:
                raise unknown("channel", channel, self.channels)
        return self.rows[:, [self.channels.index(channel) for channel in channels]]
