"""Whether a scene can be solved, from MuJoCo's true geometry. Nothing here is shared with the guard."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from handrail.tasks.arm.geometry import CAN_HEIGHT, GRASP_HEIGHT, Array, polar, pose_over
from handrail.tasks.arm.simulator import Layout, Simulator

AT_ENDS, ON_THE_WAY = 0.07, 0.03
"""The clearance that a solvable scene leaves where the arm must be, and along some motion between those poses."""
TRIES = 300
STEP = 0.03


class Probe:
    """Puts the arm in a pose, and says which of its links are near an obstacle or touch anything else."""

    def __init__(self, layout: Layout, clearance: float) -> None:
        self.simulator = simulator = Simulator(layout)
        model = simulator.model
        obstacles = (model.body_weldid[model.geom_bodyid] == 0) | (model.body_mocapid[model.geom_bodyid] >= 0)
        model.geom_margin[obstacles & ~simulator.own & (np.arange(model.ngeom) != model.geom("table").id)] = clearance
        model.opt.disableflags |= int(simulator.mujoco.mjtDisableBit.mjDSBL_MIDPHASE)  # its boxes predate the margins

    def near(self, joints: Array, carries: bool = False) -> set[str]:
        """The names of those links, the can among them if the arm `carries` it."""
        simulator = self.simulator
        model, data = simulator.model, simulator.data
        data.qpos[:9] = *joints, joints[7]
        simulator.mujoco.mj_kinematics(model, data)
        if simulator.layout.can is not None:
            data.qpos[9:12] = simulator.tip - [0, 0, GRASP_HEIGHT - CAN_HEIGHT / 2] if carries else [0, 0, 9]
            simulator.mujoco.mj_kinematics(model, data)
        simulator.mujoco.mj_collision(model, data)
        geoms = data.contact.geom[~simulator.harmless[tuple(data.contact.geom.T)]].ravel()
        return {model.body(body).name for body in model.geom_bodyid[geoms]} - {"world", ""}

    def passes(self, poses: list[Array], carries: bool) -> bool:
        """Whether the straight lines between `poses` are clear."""
        lines = [np.linspace(a, b, int(np.abs(b - a).max() / STEP) + 2) for a, b in pairwise(poses)]
        way = np.concatenate(lines)
        return not any(self.near(pose, carries) for pose in (*way[::8], *way))


def solvable(layout: Layout, random: np.random.Generator) -> bool:
    """Whether the poses that the job demands are clear, and a search finds a clear motion from each to the next."""
    stops = [layout.start, *(pose_over(place) for place in (layout.can, layout.goal) if place is not None)]
    carried = [False, False, True][: len(stops)]
    ends = Probe(layout, AT_ENDS)
    if any(map(ends.near, stops, carried)) or (layout.can is not None and ends.near(stops[1], True)):
        return False
    probe = Probe(replace(layout, obstacles=[item for item in layout.obstacles if item.velocity is None]), ON_THE_WAY)

    def joined(start: Array, end: Array, carries: bool) -> bool:
        for _ in range(TRIES):
            radius, height = random.uniform([0.25, 0.1], [0.7, 0.7])
            azimuths = start[0] + (end[0] - start[0]) * np.sort(random.uniform(-0.1, 1.1, 2))
            vias = pose_over(polar(radius, azimuths, height))
            vias[:, 2:7:2] += random.choice([0, 0.5]) * random.normal(size=3)
            if probe.passes([start, *vias, end], carries):
                return True
        return False

    return all(map(joined, stops, stops[1:], carried[1:]))


def only_elbow_hits(layout: Layout, way: Array) -> bool:
    """Whether the links at the elbow, and no others, touch something along `way`."""
    probe = Probe(layout, 0.0)
    links = set().union(*map(probe.near, way))
    return bool(links) and links <= {"link3", "link4"}
