"""Closed loops for the safety filter, with robots and a judge that share nothing with Handrail."""

import zipfile

import numpy as np

XY = ["x", "y"]


class Point:
    """acceleration = stiffness (target - position) - damping velocity"""

    def __init__(self, start, stiffness=100.0, damping=20.0):
        self.position, self.velocity = np.array(start, float), np.zeros(len(start))
        self.gains, self.trace = (stiffness, damping), [self.position]

    def follow(self, targets, dt=0.1):
        for target in np.atleast_2d(targets).repeat(20, 0):
            push = self.gains[0] * (target - self.position) - self.gains[1] * self.velocity
            self.velocity = self.velocity + dt / 20 * push
            self.position = self.position + dt / 20 * self.velocity
            self.trace.append(self.position)


def towards(start, goal, step, rows=8):
    """A chunk that heads straight for a goal."""
    start, goal = np.asarray(start, float), np.asarray(goal, float)
    distance = max(np.linalg.norm(goal - start), 1e-12)
    return start + (goal - start) * np.minimum(step * np.arange(1, rows + 1) / distance, 1)[:, None]


def run_exact(guard, start, goal, step, calls, rows=8):
    """Every row that a robot which is where it was told to be goes through, and every report."""
    sent, reports = [np.array(start, float)], []
    for _ in range(calls):
        result = guard(towards(sent[-1], goal, step, rows), sent[-1])
        sent += [*result.actions]
        reports.append(result.report)
    return np.array(sent), reports


class Simulated:
    """A MuJoCo model whose first joints have position actuators. It notes any contact of the geoms `watched`."""

    def __init__(self, model, start, watched):
        import mujoco

        self.mujoco, self.model, self.data, self.count = mujoco, model, mujoco.MjData(model), len(start)
        self.data.qpos[: self.count] = self.data.ctrl[:] = start
        self.watched, self.touching = [model.geom(name).id for name in watched], set()

    @property
    def joints(self):
        return self.data.qpos[: self.count].copy()

    def follow(self, commands, dt):
        for command in np.atleast_2d(commands):
            self.data.ctrl[:] = command
            for _ in range(round(dt / self.model.opt.timestep)):
                self.mujoco.mj_step(self.model, self.data)
                for pair in self.data.contact.geom[self.data.contact.dist < 0].tolist():
                    if set(pair) & set(self.watched):
                        self.touching |= {self.model.body(self.model.geom_bodyid[own]).name for own in pair}


def unpack_so101(shared, folder):
    with zipfile.ZipFile(shared / "files/robots/so101.zip") as packed:
        packed.extractall(folder)
    return folder / "so101"
