"""A 3-D view in the browser, on viser: the scene, the robot's spheres, each motion and its closest approach."""

import contextlib
import html
import io
import socket
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.errors import InputError, require
from handrail.plot.viewer_geometry import Motion, drawable, spatial
from handrail.plot.viewer_shapes import OBSTACLE, draw, landmarks
from handrail.scene import Scene

SAFE = ((0, 158, 115), (0, 114, 178), (86, 180, 233))
UNSAFE = ((213, 94, 0), (230, 159, 0), (204, 121, 167))
APPROACH = (200, 0, 200)


class Viewer:
    """Serves a scene and motions at `url`, until `close`.

    Args:
        motions: by name, whatever `handrail.check` takes: say, `{"before": proposed, "after": corrected}`.
        port: the first port to try.
    """

    def __init__(
        self, scene: Scene, motions: Mapping[str, Any] | None = None, host: str = "127.0.0.1", port: int = 8080
    ) -> None:
        viser = require("viser", "view")
        self.motions = {name: Motion(scene, source) for name, source in (motions or {}).items()}
        shapes = [item for item in scene.everything() if drawable(item)]
        traces = [motion.trace() for motion in self.motions.values()]
        own = [motion.centers(0) for motion in self.motions.values()]
        places = np.concatenate([*traces, *own] or [landmarks(item) for item in shapes] or [np.zeros((1, 3))])
        low, high = np.percentile(places, (0, 100) if traces else (2, 98), axis=0)
        self.origin, self.size = (low + high) / 2, float(np.max(high - low)) or 1.0  # the browser has only float32
        try:
            socket.create_server((host, 0)).close()  # viser would wait for ever
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot serve on {host!r}: it must be an IPv4 address of this computer") from error
        with contextlib.redirect_stdout(io.StringIO()):
            self.server = server = viser.ViserServer(host, validate.integer("port", port, 0, 65535), "Handrail", False)
        self.url = f"http://{host}:{server.get_port()}"
        server.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        server.initial_camera.position = self.size * np.array([1.1, -0.9, 0.9])
        server.initial_camera.look_at = (0, 0, 0)
        server.gui.main_panel.dock_right()
        server.scene.configure_default_lights(cast_shadow=False)
        self.moving = [
            (item, draw(server.scene, f"/scene/{i}", item, self.origin, self.size)) for i, item in enumerate(shapes)
        ]
        self.slider = server.gui.add_slider("Progress", 0.0, 1.0, 1e-4, 0.0)
        self.slider.on_update(lambda _: self.show(self.slider.value))
        self.bodies = [self._motion(i, name, traces[i]) for i, name in enumerate(self.motions)]
        hidden = [item.name or f"{item.kind} {i}" for i, item in enumerate(scene.constraints, 1) if not drawable(item)]
        notes = [note for motion in self.motions.values() for note in motion.report.notes] or scene.notes()
        for note in dict.fromkeys([*notes, *([f"Not drawn: {', '.join(hidden):.300}."] if hidden else [])]):
            self._say(note, OBSTACLE)
        self.show(0.0)

    def show(self, share: float) -> None:
        """Put each robot this share of the way along its motion. Obstacles follow the first motion's clock."""
        for motion, body in zip(self.motions.values(), self.bodies, strict=True):
            body.batched_positions = self._local(motion.centers(share * (len(motion.rows) - 1)))
        first = next(iter(self.motions.values()), None)
        time = np.zeros(())
        if first is not None and first.times is not None:
            time = first.at(first.times, share * (len(first.rows) - 1))
        for item, frame in self.moving:
            if item.track:
                frame.position = spatial(item.track.at(time))

    def close(self) -> None:
        """Stop serving."""
        with contextlib.redirect_stdout(io.StringIO()):
            self.server.stop()

    def _local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin).astype(np.float32)

    def _say(self, text: str, color: tuple[int, int, int]) -> None:
        self.server.gui.add_html(f'<p style="margin:4px 12px;font-size:13px;color:rgb{color}">{html.escape(text)}</p>')

    def _motion(self, index: int, name: str, trace: np.ndarray) -> Any:
        motion, stage, gui, path = self.motions[name], self.server.scene, self.server.gui, f"/motion/{index}"
        report = motion.report
        alike = sum(other.report.safe == report.safe for other in [*self.motions.values()][:index])
        color = (SAFE if report.safe else UNSAFE)[alike % 3]
        frame = stage.add_frame(path, show_axes=False)
        lines = self._local(np.stack([trace[:-1], trace[1:]], 1))
        stage.add_line_segments(f"{path}/trace", lines, color, thickness=self.size / 200)
        ball = require("trimesh.creation", "view").icosphere(2)
        radii, upright = np.maximum(motion.radii, self.size / 100), np.tile([1.0, 0, 0, 0], (len(motion.radii), 1))
        style = {"batched_scales": radii, "batched_colors": color, "opacity": 0.45, "lod": "off", "cast_shadow": False}
        body = stage.add_batched_meshes_simple(
            f"{path}/spheres", ball.vertices, ball.faces, upright, self._local(motion.centers(0)), **style
        )
        gui.add_checkbox(name, True).on_update(lambda event: setattr(frame, "visible", event.target.value))
        self._say(report.headline, color)
        if (ends := motion.closest()) is not None:
            ends = self._local(ends)
            stage.add_line_segments(f"{path}/closest", ends[None], APPROACH, thickness=self.size / 100)
            stage.add_icosphere(f"{path}/touch", self.size / 70, APPROACH, position=ends[1])
            stage.add_label(f"{path}/clearance", f"{report.clearance:.3g}", position=ends[1])
        if report.row is not None:
            share = report.row / max(len(motion.rows) - 1, 1)
            gui.add_button("Closest approach").on_click(lambda _: setattr(self.slider, "value", share))
        return body


def run(options: Namespace) -> int:
    """Serve until Ctrl-C. The status is that of `handrail check`."""
    paths: list[Path] = options.paths
    if len(paths) > 32:
        raise InputError(f"the view shows at most 32 trajectories, not {len(paths)}")
    short = len({path.name for path in paths}) == len(paths)
    motions = {path.name if short else str(path): path for path in paths}
    viewer = Viewer(Scene.load(options.scene), motions, options.host, options.port)
    try:
        for name, motion in viewer.motions.items():
            print(f"{name}: {motion.report}")
        print(f"Open {viewer.url} in a browser. Ctrl-C stops.", flush=True)
        viewer.server.sleep_forever()
    except KeyboardInterrupt:
        pass
    finally:
        viewer.close()
    return int(not all(motion.report.safe for motion in viewer.motions.values()))
