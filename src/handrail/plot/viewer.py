"""A 3-D view in the browser, on viser. It plays logs and trajectories in their scene, on one clock."""

import contextlib
import io
import math
import socket
import threading
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.errors import InputError, require
from handrail.plot import viewer_panel as panel
from handrail.plot.viewer_motions import Choice, Motion, load
from handrail.plot.viewer_picture import Picture
from handrail.plot.viewer_robots import FAULT
from handrail.plot.viewer_shapes import corners_of
from handrail.scene import Scene

MAX_RECORDINGS = 32
MAX_CHOICES = 1000
"""The most violations in the menu. The buttons reach them all."""
FRAME = 1 / 30
"""The seconds between pictures while it plays."""
FIELD_OF_VIEW, DESKTOP_ASPECT = math.radians(40), 1.2
BORDER = 1.08
"""The window is this many times the size of what it frames."""
EYE = {False: (0.72, -0.5, 0.48), True: (0.0, -0.17, 0.985)}
"""The direction from which a scene in space is seen, and one in a plane."""


class Event(NamedTuple):
    """A moment to jump to."""

    time: float
    words: str


class Viewer:
    """Serves a scene and motions at `url`, until `close`.

    Args:
        motions: by name, the path of any recording that `handrail.audit` takes, or whatever `handrail.check` takes.
        port: the first port to try.
        choice: `episode`, and the `signals`, `channels` and `units` of `handrail.audit`.
    """

    def __init__(
        self,
        scene: Scene | str | Path,
        motions: Mapping[str, Any] | None = None,
        host: str = "127.0.0.1",
        port: int = 8080,
        **choice: Any,
    ) -> None:
        viser, scene = require("viser", "view"), Scene.of(scene)
        if len(motions or ()) > MAX_RECORDINGS:
            raise InputError(f"the view shows at most {MAX_RECORDINGS} recordings, not {len(motions or ())}")
        loaded = [load(scene, str(name), source, Choice(**choice)) for name, source in (motions or {}).items()]
        self.motions = [motion for some, _ in loaded for motion in some]
        try:
            socket.create_server((host, 0)).close()  # viser would wait for ever
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot serve on {host!r}: it must be an IPv4 address of this computer") from error
        self._lock, self._closed, self._playing = threading.RLock(), threading.Event(), False
        with contextlib.redirect_stdout(io.StringIO()):
            self.server = server = viser.ViserServer(host, validate.integer("port", port, 0, 65535), "Handrail", False)
        self.url = f"http://{host}:{server.get_port()}"
        self._player = threading.Thread(target=self._play, daemon=True)
        self._player.start()
        try:
            self.picture = Picture(scene, self.motions, server.scene)
            self.time, self.events, self._event = self.picture.clock[0], _events(self.motions), -1
            self._camera()
            self._controls()
            self._lists(scene, [note for _, notes in loaded for note in notes])
            self.show(self.time)
        except BaseException:
            self.close()
            raise

    def show(self, time: float) -> None:
        """Put everything where it is at a time, in seconds."""
        first, last = self.picture.clock
        with self._lock, self.server.atomic():
            self.time = min(max(time, first), last)
            self._slider.value = round(self.time, self._digits)
            lines = zip(self.picture.show(self.time), self.picture.colors, strict=True)
            self._status.content = panel.block("".join(panel.line(*own) for own in lines))

    def jump(self, index: int) -> None:
        """Stop at one of the `events`."""
        self._pause()
        self._event = index
        self._menu.value = self._menu.options[index + 1 if index < MAX_CHOICES else 0]
        self.show(self.events[index].time)

    def step(self, forward: bool = True) -> None:
        """Stop at the next row of any motion, or at the one before."""
        self._pause()
        sign, (first, last) = 1 if forward else -1, self.picture.clock
        clocks = [own.clock for own in self.motions] or [np.linspace(first, last, 101)]
        ahead = (sign * own[sign * (own - self.time) > 1e-9 * (last - first)] for own in clocks)
        self.show(sign * min(own.min(initial=np.inf) for own in ahead))

    def close(self) -> None:
        """Stop serving."""
        self._closed.set()
        self._player.join()
        with contextlib.redirect_stdout(io.StringIO()):
            self.server.stop()

    def _play(self) -> None:
        before = monotonic()
        while not self._closed.wait(FRAME):
            elapsed, before = (now := monotonic()) - before, now
            with self._lock:
                if self._playing:
                    self.show(self.time + elapsed)
                    if self.time >= self.picture.clock[1]:
                        self._pause()

    def _pause(self, paused: bool = True) -> None:
        with self._lock:
            if not paused and self.time >= self.picture.clock[1]:
                self.time = self.picture.clock[0]
            self._playing, self._button.label = not paused, "Play" if paused else "Pause"

    def _next(self, way: int) -> None:
        """Jump to the first event after the present, or the last one before it. At an end, go round."""
        times = np.array([own.time for own in self.events])
        at_one = self._event >= 0 and times[self._event] == self.time
        index = self._event + way if at_one else int(np.searchsorted(times, self.time)) - (way < 0)
        self.jump(index % len(times))

    def _chosen(self, event: Any) -> None:
        if event.client and (index := self._menu.options.index(event.target.value)):
            self.jump(index - 1)

    def _toggle(self, node: Any, event: Any) -> None:
        node.visible = event.target.value
        self.show(self.time)

    def _camera(self) -> None:
        camera = self.server.initial_camera
        camera.fov, camera.near = FIELD_OF_VIEW, 0.01
        camera.far = 100 * float(np.ptp(self.picture.boxes["scene"], axis=0).max()) / self.picture.stage.size
        self._aim(camera, self.picture.view, DESKTOP_ASPECT)
        self.server.on_client_connect(self._fit)

    def _fit(self, client: Any) -> None:
        """Frame the view for a tab, which may still have an earlier view's camera, and whenever it changes shape."""
        aspect = 0.0

        def changed(camera: Any) -> None:
            nonlocal aspect
            if not math.isclose(min(camera.aspect, 1), min(aspect, 1), rel_tol=0.02):
                self._aim(camera, self.picture.view, aspect := camera.aspect)

        client.camera.on_update(changed)
        changed(client.camera)

    def _aim(self, camera: Any, box: Array, aspect: float) -> None:
        """Look at a box from the least distance at which all its corners are in view."""
        eye, corners = np.array(EYE[self.picture.flat]), self.picture.stage.local(corners_of(box))
        right = np.cross([0, 0, 1], eye) / np.hypot(*eye[:2])
        across, up, towards = np.array([right, np.cross(eye, right), eye]) @ (corners - (middle := corners.mean(0))).T
        half = np.maximum(np.abs(across) / min(aspect, 1), np.abs(up))
        distance = (towards + BORDER * half / math.tan(FIELD_OF_VIEW / 2)).max()
        camera.position, camera.look_at = middle + distance * eye, middle

    def _controls(self) -> None:
        gui, picture, (first, last) = self.server.gui, self.picture, self.picture.clock
        gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        gui.main_panel.dock_right()
        gui.add_html(panel.STYLE + panel.block(""))
        plays, self._digits = bool(self.motions) or picture.moving, max(3 - math.floor(math.log10(last - first)), 2)
        self._slider = gui.add_slider("Time, s", first, last, 10.0**-self._digits, first, marks=(), visible=plays)
        self._slider.on_update(lambda event: self.show(event.target.value) if event.client else None)
        self._button = gui.add_button("Play", visible=plays)
        self._button.on_click(lambda _: self._pause(self._playing))
        steps = gui.add_button_group("Step", ["Back", "Forward"], visible=plays)
        steps.on_click(lambda _: self.step(steps.value == "Forward"))
        count = sum(len(own.violations) for own in self.motions)
        title = f"{count:,} violation{'s' * (count != 1)}"
        title += f": the first {MAX_CHOICES:,}, or use Next" * (len(self.events) > MAX_CHOICES)
        choices = [title, *(f"{number}. {own.words}" for number, own in enumerate(self.events[:MAX_CHOICES], 1))]
        jumps = gui.add_button_group("Jump", ["Previous", "Next"], visible=bool(self.events))
        jumps.on_click(lambda _: self._next(1 if jumps.value == "Next" else -1))
        self._menu = gui.add_dropdown("Jump to", choices, visible=bool(self.events))
        self._menu.on_update(self._chosen)
        self._status = gui.add_html("")

    def _lists(self, scene: Scene, notes: list[str]) -> None:
        gui, picture = self.server.gui, self.picture
        keys = [
            *zip((own.name for own in self.motions), picture.colors, strict=True),
            *[("at fault", FAULT)] * bool(self.motions),
            *picture.keys,
        ]
        scale = f"The grid's squares are {picture.cell:g}{' m' * bool(picture.idle.robot)} wide."
        gui.add_html(panel.block(panel.legend(keys) + panel.line(scale)))
        for name, node in [
            *zip((own.name for own in self.motions), picture.groups, strict=True),
            ("Margins", picture.margins),
        ]:
            gui.add_checkbox(name, True).on_update(partial(self._toggle, node))
        if picture.idle.visuals:
            gui.add_checkbox("Checked hulls", False).on_update(lambda event: picture.show_hulls(event.target.value))
        gui.add_button_group("Frame", ["Robot", "Scene"]).on_click(
            lambda event: self._aim(
                event.client.camera, picture.boxes[event.target.value.lower()], event.client.camera.aspect
            )
        )
        notes += [
            f"{own.name} has no times, so it is spread over the clock."
            for own in self.motions
            if own.block.times is None
        ]
        notes += [note for own in self.motions for note in own.checker.notes] or scene.notes()
        entries = picture.scenery.entries
        lists = [
            panel.listing("Verdicts", [verdict(own) for own in self.motions]),
            panel.listing("Constraints that are drawn", [text for text, drawn in entries if drawn]),
            panel.listing("Constraints that are not drawn", [text for text, drawn in entries if not drawn]),
            panel.listing("Notes", list(dict.fromkeys(notes))),
        ]
        gui.add_html(panel.block("".join(lists)))


def verdict(motion: Motion) -> str:
    """A motion's verdict on one line."""
    if not (found := motion.violations):
        return f"{motion.name}: {motion.closest.headline if motion.closest else 'safe where it was measured'}"
    worst = max(found, key=lambda own: own.depth if own.depth > 0 else 0.0)
    count, link = f"{len(found):,} violation{'s' * (len(found) != 1)}", f", by {worst.link}," * bool(worst.link)
    return f"{motion.name}: unsafe, with {count}: {worst.reason}{link} at row {worst.row:.2f}"


def _events(motions: list[Motion]) -> list[Event]:
    """The deepest moment of each violation, and the closest approach of each motion that has none."""
    events = []
    for motion in motions:
        places = [*zip(motion.moments[:, 1].tolist(), (own.reason for own in motion.violations), strict=True)]
        if motion.closest is not None and motion.closest_time is not None:
            places.append((motion.closest_time, f"closest to {motion.closest.constraint}"))
        events += [Event(time, f"{time:.2f} s, {motion.name}: {words}") for time, words in places]
    return sorted(events)


def run(options: Namespace) -> int:
    """Serve until Ctrl-C. The status is 1 if anything is unsafe, other than what was only proposed."""
    paths: list[Path] = options.paths
    short = len({path.name for path in paths}) == len(paths)
    motions = {path.name if short and path.name else str(path): path for path in paths}
    choice = {name: getattr(options, name) for name in ("episode", "signals", "channels", "units")}
    viewer = Viewer(options.scene, motions, options.host, options.port, **choice)
    try:
        for motion in viewer.motions:
            print(verdict(motion))
        print(f"Open {viewer.url} in a browser. Ctrl-C stops.", flush=True)
        viewer.server.sleep_forever()
    except KeyboardInterrupt:
        pass
    finally:
        viewer.close()
    return int(any(own.violations and not own.proposed for own in viewer.motions))
