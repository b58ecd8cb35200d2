"""`handrail.audit`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from handrail.auditing.episode import EpisodeAudit
from handrail.auditing.profile import Profile
from handrail.auditing.search import BlockSearch
from handrail.auditing.violation import Violation
from handrail.checking import Checker
from handrail.errors import InputError
from handrail.recordings import open_recording
from handrail.recordings.block import Block
from handrail.recordings.recording import Recording
from handrail.scene import Scene

BLOCK_ROWS = 2**15
"""The most rows that are searched at once."""


def audit(
    scene: Scene | str | Path,
    path: str | Path,
    signals: Sequence[str] | None = None,
    channels: Sequence[str] | None = None,
    units: str | None = None,
) -> "Audit":
    """Iterate over the result for every `Violation` in a log, a trajectory file, a LeRobot data set or a ROS bag.

    Args:
        signals: which of the recording's series to audit. By default, those that say where the robot was.
        channels: the names of the columns, in place of any that the recording has.
        units: `scene` if the joints are readings, in the units of the scene's robot; `si` for radians and metres.
    """
    return Audit(open_recording(Scene.of(scene), Path(path), signals, channels, units))


class Audit:
    """One pass over a recording, in flat memory. There is no violation only if every constraint is proved to hold.

    Args:
        profiled: whether to fill `profiles`, the clearance over time of each signal.
        progress: is called after each block.

    Attributes:
        rows, episodes: how many have been audited. A row counts once for each signal.
        notes: what the audit does not cover.
    """

    def __init__(
        self, recording: Recording, profiled: bool = False, progress: Callable[["Audit"], None] = lambda _: None
    ) -> None:
        self.recording, self._profiled, self._progress = recording, profiled, progress
        self._searches: dict[tuple[tuple[str, ...], bool], BlockSearch] = {}
        self._restart()

    @property
    def notes(self) -> list[str]:
        """What the audit does not cover."""
        bound = (note for search in self._searches.values() for note in search.binding.notes)
        return list(dict.fromkeys([*self.recording.notes, *bound]))

    def __iter__(self) -> Iterator[Violation]:
        self._restart()
        under_way: dict[tuple[str, int], EpisodeAudit] = {}
        latest: dict[int, int] = {}
        try:
            for block in self._blocks():
                own = under_way.get(key := (block.signal, block.member))
                if own is None or own.tail is None or own.tail.episode != block.episode:
                    yield from under_way.pop(key).finish() if own else ()
                    own = under_way[key] = EpisodeAudit(str(self.recording.path), self._search(block))
                    self.episodes += latest.get(block.member) != block.episode
                    latest[block.member] = block.episode
                self._profile(block, own)
                yield from own.add(block)
                self.rows += len(block.rows)
                self._progress(self)
        except InputError:  # what was found before the fault still stands
            yield from (violation for own in under_way.values() for violation in own.finish())
            raise
        yield from (violation for own in under_way.values() for violation in own.finish())

    def _restart(self) -> None:
        self.rows = self.episodes = 0
        self.profiles: dict[str, Profile] = {}
        self._searches.clear()

    def _blocks(self) -> Iterator[Block]:
        for block in self.recording:
            yield from (block.part(slice(done, done + BLOCK_ROWS)) for done in range(0, len(block.rows), BLOCK_ROWS))

    def _search(self, block: Block) -> BlockSearch:
        if (key := (block.channels, block.times is not None)) not in self._searches:
            try:
                self._searches[key] = BlockSearch(Checker.of(self.recording.scene, *key).binding)
            except InputError as error:
                raise InputError(f"{self.recording.path}: {error}") from error
        return self._searches[key]

    def _profile(self, block: Block, episode: EpisodeAudit) -> None:
        if self._profiled:
            binding, name = episode.search.binding, f"{block.signal} {block.member or ''}".strip()
            places = Checker(binding, binding.rules[binding.rules["order"] == 0])
            self.profiles.setdefault(name, Profile(block.times is not None)).add(places, block, episode.tail)
