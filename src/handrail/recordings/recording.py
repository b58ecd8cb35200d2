"""What the readers of recordings share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from handrail import validate
from handrail.channels import TIME
from handrail.checking.check import wanted_by
from handrail.errors import InputError, unknown
from handrail.io.reading import streaming
from handrail.recordings.block import Block
from handrail.recordings.naming import Naming
from handrail.scene import Scene

SPARSE = "Some rows have no {} values. Across such a gap, that signal is audited only at its ends."


class Recording(ABC):
    """Iterate over it for its `Block`s. The arguments are those of `handrail.audit`.

    Attributes:
        done: the share that has been read.
        notes: what it leaves out.
        extra: channels to read too, though no constraint does.

    Raises:
        InputError: with its path, at the block that holds the fault.
    """

    def __init__(
        self, scene: Scene, path: Path, signals: Sequence[str] | None, channels: Sequence[str] | None, units: str | None
    ) -> None:
        self.scene, self.path, self.units = scene, path, units
        self.signals = None if signals is None else validate.names("signals", signals)
        self.channels = None if channels is None else validate.names("channels", channels)
        self.timed = TIME in wanted_by(scene)
        """Whether the scene has a use for the time."""
        self.done, self.notes, self.extra = 0.0, list[str](), list[str]()

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Its rows, in the order of each signal's episodes."""

    def __iter__(self) -> Iterator[Block]:
        return streaming(self.path, self._checked())

    def naming(self, names: Sequence[str], units: str | None = None) -> Naming:
        """For columns with these `names`, or the user's, which are in these `units` unless the user says otherwise."""
        if self.channels is not None and len(self.channels) != len(names):
            raise InputError(f"it has {len(names)} columns, for the channels {', '.join(self.channels)}")
        return Naming(self.scene, self.channels or names, self.units or units, self.extra)

    def chosen(self, choices: Sequence[str], default: Sequence[str]) -> Sequence[str]:
        """The signals to read."""
        for signal in self.signals or ():
            if signal not in choices:
                raise unknown("signal", signal, choices)
        return self.signals or default

    def _checked(self) -> Iterator[Block]:
        latest: dict[tuple[str, int], tuple[int, float]] = {}
        self.done, self.notes = 0.0, []
        for block in self.blocks():
            episode, time = latest.get(key := (block.signal, block.member), (None, -np.inf))
            if self.timed and block.times is not None:
                steps = np.diff(block.times, prepend=time if episode == block.episode else -np.inf)
                if len(faults := np.flatnonzero(~((steps > 0) & (np.abs(block.times) <= validate.LARGEST)))):
                    place = f"row {block.numbers[faults[0]]:.0f}" + f" of episode {block.episode}" * bool(block.episode)
                    raise InputError(f"times must be finite and increase, and do not at {place}")
            elif block.times is not None and not np.isfinite(block.times).all():
                raise InputError("its times must be finite")
            if (note := SPARSE.format(block.signal)) not in self.notes and (np.diff(block.numbers) > 1).any():
                self.notes.append(note)
            latest[key] = block.episode, 0.0 if block.times is None else block.times[-1]
            yield block
        if not latest:
            raise InputError("it has no rows")
        self.done = 1.0
