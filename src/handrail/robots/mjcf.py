"""MJCF files, through MuJoCo's compiler."""

import math
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from handrail.errors import InputError, require
from handrail.geometry.hulls import Solid
from handrail.robots.description import Array, Description, Joint, limit_solids, transform, unchecked


def read_mjcf(path: Path) -> Description:
    """The trees of bodies in a file that have a hinge or a slide. Its sites become links without geometry."""
    mujoco = require("mujoco", "arm")
    try:
        model = mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise InputError(" ".join(str(error).split())[:200]) from error
    kinds = {int(mujoco.mjtJoint.mjJNT_HINGE): "revolute", int(mujoco.mjtJoint.mjJNT_SLIDE): "prismatic"}
    trees = {model.body_rootid[model.jnt_bodyid[j]] for j in range(model.njnt) if model.jnt_type[j] in kinds}
    bodies = [body for body in range(1, model.nbody) if model.body_rootid[body] in trees]
    names = [model.body(body).name or f"body {body}" for body in range(model.nbody)]
    joints = [joint for body in bodies for joint in _joints(model, body, names, kinds)]
    for site in map(model.site, range(model.nsite)):
        if site.bodyid[0] in bodies and site.name and site.name not in names:
            joints.append(Joint(f"site {site.name}", names[site.bodyid[0]], site.name, origin=_pose(site)))
    paired = set(zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True))
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[[geom for pair in paired for geom in pair]] = True
    geoms = {body: own for body in bodies if (own := np.flatnonzero(solid & (model.geom_bodyid == body)).tolist())}
    limit_solids(sum(map(len, geoms.values())))
    fitted = {names[body]: tuple(_solid(model, geom) for geom in own) for body, own in geoms.items()}

    def collide(a: int, b: int) -> bool:
        return any(
            (i, j) in paired
            or (j, i) in paired
            or (
                (a << 16) + b not in model.exclude_signature
                and (
                    model.geom_contype[i] & model.geom_conaffinity[j]
                    or model.geom_contype[j] & model.geom_conaffinity[i]
                )
            )
            for i, j in product(geoms[a], geoms[b])
        )

    ignored = frozenset(frozenset((names[a], names[b])) for a, b in combinations(geoms, 2) if not collide(a, b))
    others = any(body not in bodies for body in model.geom_bodyid[solid])
    notes: tuple[str, ...] = (f"What {path.name} holds besides the robot is unchecked.",) if others else ()
    notes += unchecked([names[body] for body in bodies if body not in geoms and model.body_geomnum[body]])
    return Description(names[0], tuple(joints), fitted, ignored, notes=notes)


def _pose(element: Any) -> Array:
    matrix, turn = transform(element.pos), np.empty(9)
    require("mujoco", "arm").mju_quat2Mat(turn, element.quat)
    matrix[:3, :3] = turn.reshape(3, 3)
    return matrix


def _joints(model: Any, body: int, names: list[str], kinds: dict[int, str]) -> list[Joint]:
    """The joints of one body, each leading to a link of its own, and then a fixed one that leads to the body."""
    parent, origin, joints = names[model.body_parentid[body]], _pose(model.body(body)), []
    for j in np.flatnonzero(model.jnt_bodyid == body).tolist():
        name = _name(model, j)
        if model.jnt_type[j] not in kinds:
            raise InputError(f"{name} is a ball or a free joint, and only hinges and slides are supported")
        low, high = model.jnt_range[j].tolist() if model.jnt_limited[j] else (-math.inf, math.inf)
        joint = Joint(name, parent, f"axis of {name}", kinds[model.jnt_type[j]], axis=model.jnt_axis[j].copy())
        origin = np.linalg.multi_dot([origin, transform(model.jnt_pos[j]), joint.motion(-_rest(model, j))])
        joints.append(replace(joint, origin=origin, limits=(low, high), mimic=_mimic(model, j)))
        parent, origin = joint.child, transform(-model.jnt_pos[j])
    return [*joints, Joint(f"mount of {names[body]}", parent, names[body], origin=origin)]


def _name(model: Any, joint: int) -> str:
    return model.joint(joint).name or f"joint {joint}"


def _rest(model: Any, joint: int) -> float:
    return float(model.qpos0[model.jnt_qposadr[joint]])


def _mimic(model: Any, joint: int) -> tuple[str, float, float] | None:
    """A linear equality between two joints makes the one that comes later in the file a mimic."""
    active = (model.eq_type == int(require("mujoco", "arm").mjtEq.mjEQ_JOINT)) & (model.eq_active0 != 0)
    for first, second, terms in zip(
        model.eq_obj1id[active], model.eq_obj2id[active], model.eq_data[active], strict=True
    ):
        if second >= 0 and max(first, second) == joint and terms[1] and not terms[2:5].any():
            gain, offset = terms[1], _rest(model, first) + terms[0] - terms[1] * _rest(model, second)
            if joint == first:
                return _name(model, second), gain, offset
            return _name(model, first), 1 / gain, -offset / gain
    return None


def _solid(model: Any, index: int) -> Solid:
    geom = model.geom(index)
    kind = require("mujoco", "arm").mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
    match kind:
        case "sphere":
            own = Solid.sphere(geom.size[0])
        case "box" | "ellipsoid":
            own = getattr(Solid, kind)(geom.size)
        case "cylinder" | "capsule":
            own = getattr(Solid, kind)(geom.size[0], geom.size[1])
        case "mesh" | "sdf":
            first, count = model.mesh_vertadr[geom.dataid[0]], model.mesh_vertnum[geom.dataid[0]]
            own = Solid.hull(model.mesh_vert[first : first + count].astype(float))
        case _:
            raise InputError(f"a link cannot be a {kind}")
    return own.placed(_pose(geom))
