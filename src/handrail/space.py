"""What a sample means."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from handrail import validate
from handrail.arrays import Constants, Values, cast, is_tensor, kept, library, padded, zeros
from handrail.dynamics import Dynamics
from handrail.errors import InputError, unknown
from handrail.normalizer import Normalizer

ACTIONS = ("absolute", "relative", "delta")


@dataclass
class Space:
    """Turns samples (batch, time, column), in a model's units, into states (batch, time, channel), in physical ones."""

    channels: Sequence[str]
    """The names of the first columns. Any further columns are padding."""
    normalizer: Normalizer = field(default_factory=Normalizer)
    actions: str = "absolute"
    """`relative` rows are offsets from `current`; `delta` rows are steps, summed from the window's start."""
    current: Tensor | None = None
    """Where the robot is, (channel,) or (batch, channel). The motion from here to the first row counts too."""
    pinned: Tensor | None = None
    """(time, channel), true for entries that no method may move."""
    window: slice = field(default_factory=lambda: slice(None))
    """The rows that will be executed. Those before it are past; those after it are a look-ahead."""
    dt: float | None = None
    start_time: float = 0.0
    """The time of `current` or, without it, of the window's first row."""
    dynamics: Dynamics | None = None

    def __post_init__(self) -> None:
        self.channels = validate.names("channels", self.channels)
        if self.actions not in ACTIONS:
            raise unknown("kind of actions", self.actions, ACTIONS)
        if self.actions != "absolute" and self.current is None:
            raise InputError(f"{self.actions} actions need the robot's current position")
        if self.current is not None and self.current.shape[-1:] != (len(self.channels),):
            raise InputError(
                f"the current position has shape {tuple(self.current.shape)}, for {len(self.channels)} channels"
            )
        if self.dt is not None:
            validate.number("dt", self.dt, 0, strict=True)

    def __setattr__(self, name: str, value: object) -> None:
        vars(self)[name] = value
        if name in ("current", "pinned", "velocity"):
            vars(self)[f"_{name}"] = Constants(value)

    def _like(self, name: str, values: Values) -> Values:
        """One of its tensors, to compute with `values`. It is read anew, unless that takes a copy to a device."""
        if is_tensor(values) and not values.is_cpu:
            return getattr(self, f"_{name}").like(values)[0]
        return kept(getattr(self, name), values)

    @property
    def first(self) -> int:
        """The first row that is not past."""
        return self.window.start or 0

    def named(self, sample: Values) -> Values:
        """The named columns of `sample`."""
        if sample.ndim != 3 or sample.shape[-1] < len(self.channels) or sample.shape[1] <= self.first:
            raise InputError(
                f"a sample must be (batch, time, {len(self.channels)} channels), not {tuple(sample.shape)}"
            )
        return sample if sample.shape[-1] == len(self.channels) else sample[..., : len(self.channels)]

    def states(self, sample: Values) -> Values:
        """Absolute physical values of every row, in single precision or better."""
        named = self.named(sample)
        return self.absolute(self.normalizer.physical(named if named.itemsize >= 4 else named.float()))

    def absolute(self, actions: Values) -> Values:
        """The states that physical `actions` lead to."""
        if self.actions == "absolute" or self.current is None:
            return actions
        if self.actions == "delta":
            actions = padded(actions[:, self.first :].cumsum(1), -2, self.first)
        return actions + self._like("current", actions)[..., None, :]

    def shifted(self, sample: Values, shift: Values) -> Values:
        """`sample` with its states moved by `shift` (batch, time, channel). Entries that need not change do not."""
        if self.actions == "delta":
            shift = shift - padded(shift[:, :-1], -2, 1)
        return self.added(sample, shift * self.normalizer.like(shift)[2])

    def added(self, sample: Values, change: Values) -> Values:
        """`sample` plus a change of its named columns, in the model's units."""
        return cast(sample + padded(change, -1, 0, sample.shape[-1] - change.shape[-1]), sample)

    def pull_back(self, gradient: Values) -> Values:
        """A gradient with respect to the states, as one with respect to the sample's named columns."""
        if self.actions == "delta":
            flip = library(gradient).fliplr
            gradient = padded(flip(flip(gradient[:, self.first :]).cumsum(1)), -2, self.first)
        return gradient * self.normalizer.like(gradient)[0]

    def movable(self, like: Values) -> Values:
        """(time, channel): 1 where a method may move the states `like`, and 0 at pinned entries and past rows."""
        free = padded(zeros((like.shape[1] - self.first, len(self.channels)), like) + 1, -2, self.first)
        return free if self.pinned is None else free * ~self._like("pinned", like)

    def times(self, like: Values) -> Values | None:
        """The time of each row of the samples or states `like`."""
        return self._clock(like, (self.current is not None) - self.first)

    def _clock(self, like: Values, first: int) -> Values | None:
        if self.dt is None:
            return None
        xp = library(like)
        return (
            self.start_time + xp.arange(first, first + like.shape[-2], dtype=xp.float64, device=like.device) * self.dt
        )

    def motion(self, states: Values, ahead: bool = False) -> tuple[Values, Values | None]:
        """The current position and then the executed rows, or all rows `ahead`; and their times."""
        rows = states[:, self.first :] if ahead else states[:, self.window]
        if self.current is not None:
            rows = padded(rows, -2, 1)
            rows[:, 0] = self._like("current", rows)
        return rows, self._clock(rows, 0)

    def executed(self, actions: Values, ahead: bool = False) -> tuple[Values, Values | None]:
        """The motion that physical `actions` cause over the window, or over all rows `ahead`; and its times."""
        return self.motion(self.absolute(actions), ahead)
