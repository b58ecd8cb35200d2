"""All that the 3-D view shows, and where each thing is at a time."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.auditing.intervals import Interval
from handrail.plot.viewer_motions import Motion, synchronize
from handrail.plot.viewer_robots import DISC, Actor, Body, end_of
from handrail.plot.viewer_scenery import Scenery
from handrail.plot.viewer_shapes import Piece
from handrail.plot.viewer_stage import INK, Color, Stage
from handrail.scene import Scene

PROPOSAL = (240, 140, 0)
COLORS = ((0, 114, 210), (0, 165, 110), (150, 100, 40), (86, 190, 245), (150, 170, 0), (220, 120, 175))
ENDS = {"start": (20, 20, 20), "goal": (225, 0, 225)}
GHOST = 0.45
"""The opacity of a robot that is only proposed, or is measured beside what was sent."""
TRACE, MAX_TRACE, POSES = 600, 12_000, 400
"""The least and the most points on a drawn path; and the poses that a motion is framed by."""
MAX_DETAILED = 4
"""With more motions, the robots are drawn as their hulls."""
ZOOM = {False: 25.0, True: 3.0}
"""A disc, or a linkage, is first shown in the whole scene if that is at most so many times the size of its motion."""
PADDING, SLAB, END_RADIUS = 0.07, 0.02, 0.014
"""Shares of the view's size: round what is drawn; the height of a scene in a plane; and a start's or a goal's ball."""
SIDES = np.array([[-1], [1]])
NEAR = 0.02
"""A closest approach is shown within this share of the clock from its time."""
SAME = 0.004
"""Two links are in one pose if they are within this share of the view's size."""


class Picture:
    """Draws a scene and its motions into a viser `scene`.

    Attributes:
        boxes: (2, 3) each: round the `robot` in all its motions, and round the whole `scene`.
        view: the box to show first.
        cell: the side of the grid's squares.
    """

    def __init__(self, scene: Scene, motions: Sequence[Motion], viser_scene: Any) -> None:
        self.scene, self.motions, self.idle = scene, motions, Body(scene.body)
        shapes = scene.everything()
        self.moving = any(own.track for own in shapes)
        self.clock = synchronize(motions, self.moving)
        if self.moving and not motions:
            self.clock = 0.0, max(self.clock[1], *(float(own.track.times[-1]) for own in shapes if own.track))
        spatial = [own.geometric and (own.dimension == 3 or "z" in (own.on or ())) and not own.link for own in shapes]
        self.flat = not (self.idle.robot or (any("z" in own.needed for own in motions) if motions else any(spatial)))
        self.scenery = Scenery(scene, dimension := 2 if self.flat else 3, self.clock)
        bodies = {own.robot: None for own in motions if own.robot not in (None, self.idle.robot)}
        narrowed = {robot: Body(robot) for robot in bodies if robot}
        self.bodies = [narrowed.get(own.robot, self.idle) if own.robot else self.idle for own in motions]
        self._ends = {name: end_of(scene, own, dimension) for name in ENDS if (own := getattr(scene, name))}
        self.boxes, self.view = self._framed()
        self.stage = stage = Stage(viser_scene, self.view.mean(0), _size(self.view), dimension - 1)
        drawn, grid = self.boxes["scene"].copy(), self.view
        if self.flat:
            drawn[:, 2] = -SLAB * stage.size, 0.0
        self.margins = self.scenery.draw(stage, drawn)
        floor = drawn[0, 2] if self.flat else 0.0 if abs(grid[0, 2]) < stage.size / 2 else grid[0, 2]
        self.cell = stage.grid(grid, floor, dimension)
        colors = cycle(COLORS)
        self.colors = [PROPOSAL if own.proposed else next(colors) for own in motions]
        self.groups = [stage.group() for _ in motions]
        self._approaches: list[tuple[float, Any]] = []
        self.actors = [self._motion(index) for index in range(len(motions))]
        self.keys: list[tuple[str, Color]] = list(self.scenery.keys.items())
        self.standing = self._stand()

    def show(self, time: float) -> list[str]:
        """Put everything where it is at a time. Returns a line on each motion."""
        self.scenery.show(self.stage, time)
        for moment, node in self._approaches:
            node.visible = abs(time - moment) <= NEAR * (self.clock[1] - self.clock[0])
        poses = [
            body.poses(own.configurations(np.array([own.index(time)]))[0])
            for own, body in zip(self.motions, self.bodies, strict=True)
        ]
        return [self._show(index, time, poses) for index in range(len(self.motions))]

    def _show(self, number: int, time: float, poses: list[Array]) -> str:
        """Beside what a log sent, its other signals are drawn only where they are known, and differ from that."""
        motion, actor = self.motions[number], self.actors[number]
        index, slack = motion.index(time), 1e-9 * max(abs(time), 1.0)
        state = "not begun" if time < motion.clock[0] - slack else "ended" if time > motion.clock[-1] + slack else ""
        faults, hidden = [] if state else motion.faults(time), np.zeros(len(poses[number]), bool)
        if motion.sent is not None and self.groups[sent := self.motions.index(motion.sent)].visible:
            hidden |= abs(motion.at(motion.clock, index) - time) > slack
            if poses[sent].shape == poses[number].shape:
                hidden |= np.abs((poses[number] - poses[sent]) / [1, 1, 1, self.stage.size]).max((1, 2)) < SAME
        hidden |= bool(state) and self.moving  # an obstacle may pass through where it last was
        actor.show(poses[number], {link for own in faults for link in self._links(own)}, hidden.tolist())
        row = motion.at(motion.block.numbers, index)
        words = [own.reason + f", by {own.link}" * bool(own.link) for own in faults] or [state or "clear"]
        return f"{motion.name}, row {row:.2f}: " + "; ".join(filter(None, [*words, motion.calls.at(row)]))

    def show_hulls(self, checked: bool) -> None:
        """Draw what is checked of the robots in place of their own meshes, or not."""
        for actor in (*self.actors, *self.standing):
            actor.show_hulls(checked)

    def _links(self, fault: Interval) -> list[str]:
        """Those that it names, or else those that are moved by the joints that it limits."""
        if (robot := self.idle.robot) is None:
            return [DISC]
        if fault.link:
            bodies = {
                robot.chain.mounts[own][0]
                for own in (fault.link, *fault.link.split(" and "))
                if own in robot.chain.mounts
            }
            named = [own for own in self.idle.links if own == fault.link or own in fault.link.split(" and ")]
        else:
            on = {joint for name, own, _ in self.scenery.items if name == fault.constraint for joint in own.on or ()}
            bodies, named = {body for body, joint in enumerate(robot.chain.joints, 1) if joint.name in on}, []
        return named or [own for own in self.idle.links if robot.chain.mounts[own][0] in bodies]

    def _resting(self) -> Array:
        """The configuration of the robot where there is no motion."""
        joints, point = self._ends.get("start", (None, None))
        if robot := self.idle.robot:
            return robot.chain.neutral if joints is None else joints
        return np.zeros(3) if point is None else point

    def _framed(self) -> tuple[dict[str, Array], Array]:
        boxes = [
            body.extent(own.configurations(np.linspace(0, len(own.path) - 1, POSES if own.robot else MAX_TRACE)))
            for own, body in zip(self.motions, self.bodies, strict=True)
        ] or [self.idle.extent(self._resting()[None])]
        for joints, point in self._ends.values():
            boxes += (
                [self.idle.extent(joints[None])]
                if joints is not None
                else []
                if point is None
                else [np.array([point, point])]
            )
        robot = _round(np.array(boxes))
        whole = _round(np.concatenate([robot[None], self.scenery.bounds(robot.mean(0))]))
        small, large = _size(robot), _size(whole)
        alone = not small or not (self.motions or self.idle.robot)
        whole = whole + (PADDING * large or 0.5) * SIDES
        robot = robot + PADDING * small * SIDES if small else whole
        fits = alone or large <= ZOOM[bool(self.idle.robot)] * small
        return {"robot": robot, "scene": whole}, whole if fits else robot

    def _motion(self, index: int) -> Actor:
        motion, body, color, group = self.motions[index], self.bodies[index], self.colors[index], self.groups[index]
        steps = max(len(motion.path) - 1, 1)
        places = np.linspace(0, len(motion.path) - 1, min(steps * -(-TRACE // steps), MAX_TRACE) + 1)
        if (np.diff(motion.block.numbers) > 1).any():
            tips = body.tips(motion.configurations(np.unique(places.round()))).reshape(-1, 3)
            self.stage.balls(group, np.column_stack([tips, np.full(len(tips), self.stage.size / 250)]), color)
        else:
            tips = body.tips(motion.configurations(places))
            self.stage.lines(group, np.stack([tips[:-1], tips[1:]], 2).reshape(-1, 2, 3), color, 2.5)
        if (ends := self.approach(index)) is not None and motion.closest is not None:
            self._approaches.append((motion.closest_time or 0.0, node := self.stage.group(group)))
            self.stage.lines(node, ends[None], INK, 2)
            self.stage.label(node, f"{motion.closest.clearance:.3g}", ends.mean(0), "center-left", 0.7)
        faint = motion.proposed or motion.sent is not None
        return Actor(self.stage, group, body, color, GHOST if faint else 1.0, len(self.motions) <= MAX_DETAILED)

    def approach(self, index: int) -> Array | None:
        """(2, 3): the ends of a safe motion's closest approach, on the robot and on a shape."""
        motion, report = self.motions[index], self.motions[index].closest
        if report is None or report.row is None:
            return None
        configuration, found = motion.configurations(np.array([report.row]))[0], []
        for piece in (own for name, _, some in self.scenery.items if name == report.constraint for own in some):
            if piece.part.geometric and not piece.part.link:
                ends = self.bodies[index].approach(configuration, report.link, _distance(piece, report.time or 0.0))
                found.append((np.linalg.norm(ends[1] - ends[0]) - piece.part.margin, ends))
        return min(found, key=lambda own: own[0])[1] if found else None

    def _stand(self) -> list[Actor]:
        """Draw the start and the goal and, where there is no motion, the robot."""
        stage, actors = self.stage, []
        if not self.motions:
            actors.append(Actor(stage, None, self.idle, COLORS[0], 1.0, True))
            actors[-1].show(self.idle.poses(self._resting()))
            self.keys.append(("robot", actors[-1].color))
        for name, (joints, point) in self._ends.items():
            if joints is not None:
                point = self.idle.tips(joints[None])[0, 0]
                if self.motions or name == "goal":
                    Actor(stage, None, self.idle, ENDS[name], GHOST / 3, False).show(self.idle.poses(joints))
            if point is not None:
                stage.balls(None, np.array([[*point, END_RADIUS * stage.size]]), ENDS[name])
                stage.caption(None, name, point + END_RADIUS * stage.size * SIDES)
            values = ", ".join(f"{own:g}" for own in getattr(self.scene, name))
            self.keys.append((f"{name} ({values})" + ", not drawn" * (point is None), ENDS[name]))
        return actors


def _size(box: Array) -> float:
    return float(np.ptp(box, axis=0).max())


def _round(boxes: Array) -> Array:
    """(2, 3): the box round some others, whose NaN do not count."""
    return np.array([np.fmin.reduce(boxes[:, 0]), np.fmax.reduce(boxes[:, 1])])


def _distance(piece: Piece, time: float) -> Any:
    part = piece.part

    def distance(points: Array) -> tuple[Array, Array]:
        own: Any = points[:, piece.axes] - (part.track.at(np.array(time)) if part.track else 0.0)
        value, gradient = part.evaluate("linearize", own) if piece.form is None else part.linearize(own)
        return np.asarray(value), piece.embedded(np.asarray(gradient))

    return distance
