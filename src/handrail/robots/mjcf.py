"""MJCF files, through MuJoCo's compiler."""

from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from handrail.errors import InputError, require
from handrail.geometry.hulls import Solid
from handrail.robots.compound import expand
from handrail.robots.description import UNLIMITED, Array, Description, Joint, limit_size, transform
from handrail.robots.mjcf_limits import coupled, joint_name, kind_of, rest
from handrail.rotations import from_quaternion

KINDS = {"hinge": "revolute", "slide": "prismatic"}
MAX_NAMED = 12
"""The most bodies that a note names."""


def read_mjcf(path: Path) -> Description:
    """The trees of bodies in a file that have joints. Its sites become links without geometry.

    A tree that only floats is a loose object, unless the file has nothing else that moves.
    """
    try:
        model = require("mujoco", "arm").MjModel.from_xml_path(str(path))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(" ".join(str(error).split())[:200]) from error
    roots = model.body_rootid[model.jnt_bodyid].tolist()
    jointed = {root for joint, root in enumerate(roots) if kind_of("Joint", model.jnt_type[joint]) != "free"}
    trees = sorted(jointed or set(roots))
    bodies = np.flatnonzero(np.isin(model.body_rootid, trees)).tolist()
    if np.isin(model.flex_vertbodyid, bodies).any():
        raise InputError("the robot has a flex, and only rigid links are supported")
    names = body_names(model)
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    geoms = {}
    for body in bodies:
        if len(own := np.flatnonzero(model.geom_bodyid == body)):
            geoms[body] = (own[collides[own]] if collides[own].any() else own).tolist()
    limit_size(model.njnt, sum(map(len, geoms.values())))
    sites, ambiguous = _sites(model, bodies, names)
    description = Description(
        names[0],
        (*(joint for body in bodies for joint in _joints(model, body, names)), *sites),
        {names[body]: tuple(solid_of(model, geom) for geom in own) for body, own in geoms.items()},
        frozenset(frozenset((names[a], names[b])) for a, b in _allowed_pairs(model, geoms, collides)),
        robots=tuple(names[tree] for tree in trees) if len(trees) > 1 else (),
        ambiguous=ambiguous,
    )
    if others := [names[body] for body in np.setdiff1d(model.geom_bodyid[collides], bodies)]:
        listed = ", ".join(others[:MAX_NAMED]) + ", ..." * (len(others) > MAX_NAMED)
        description = replace(description, notes=(f"What {path.name} holds besides the robot is unchecked: {listed}.",))
    return coupled(description, model)


def body_names(model: Any) -> list[str]:
    """The name of each body's link."""
    return [model.body(body).name or f"body {body}" for body in range(model.nbody)]


def _allowed_pairs(model: Any, geoms: dict[int, list[int]], collides: Array) -> list[tuple[int, int]]:
    """The pairs of bodies that the file excludes, or whose contact types do not match.

    A body that is only drawn has no type, and may touch nothing. A whole tree that is only drawn is a marker.
    """
    paired = set(map(frozenset, zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True)))
    excluded, real = set(model.exclude_signature.tolist()), set(model.body_rootid[model.geom_bodyid[collides]].tolist())
    types, affinities = (
        {body: int(np.bitwise_or.reduce(masks[own])) for body, own in geoms.items()}
        for masks in (model.geom_contype, model.geom_conaffinity)
    )

    def allowed(a: int, b: int) -> bool:
        if paired and not paired.isdisjoint(map(frozenset, product(geoms[a], geoms[b]))):
            return False
        trees = {model.body_rootid[a], model.body_rootid[b]}
        typed = (collides[geoms[a][0]] and collides[geoms[b][0]]) or (len(trees) > 1 and not trees <= real)
        return (a << 16) + b in excluded or (typed and not (types[a] & affinities[b] or types[b] & affinities[a]))

    return [pair for pair in combinations(geoms, 2) if allowed(*pair)]


def _sites(model: Any, bodies: list[int], names: list[str]) -> tuple[list[Joint], dict[str, tuple[str, str]]]:
    """The joints that lead to the sites, and the names that a site shares with a body that is elsewhere."""
    joints, ambiguous = [], {}
    for site in map(model.site, range(model.nsite)):
        if site.bodyid[0] in bodies and (name := site.name):
            joint = Joint(f"site {name}", names[site.bodyid[0]], name, origin=pose_of(site))
            if name not in names or names.index(name) not in (0, *bodies):
                joints.append(joint)
            elif joint.parent != name or not np.allclose(joint.origin, np.eye(4)):
                ambiguous[name] = f"body {name}", joint.name
                joints += [Joint(f"body {name}", name, f"body {name}"), replace(joint, child=joint.name)]
    return joints, ambiguous


def pose_of(element: Any) -> Array:
    """The 4x4 matrix of a body, a site or a geom in its parent."""
    matrix = transform(element.pos)
    matrix[:3, :3] = from_quaternion(np.roll(element.quat, -1))
    return matrix


def _joints(model: Any, body: int, names: list[str]) -> list[Joint]:
    """The joints of one body, each leading to a link of its own, and then a fixed one that leads to the body."""
    parent, origin, joints = names[model.body_parentid[body]], pose_of(model.body(body)), []
    for index in np.flatnonzero(model.jnt_bodyid == body).tolist():
        name, kind, anchor = joint_name(model, index), kind_of("Joint", model.jnt_type[index]), model.jnt_pos[index]
        if kind == "free":  # its coordinates are the world's, whatever pose the body starts in
            return expand(Joint(model.joint(index).name or names[body], parent, names[body]), "floating")
        joint = Joint(name, parent, f"axis of {name}", origin=origin @ transform(anchor), whole=names[body])
        if kind == "ball":
            if model.jnt_limited[index]:
                raise InputError(f"{name} is a ball joint with a range, which is not supported")
            joints += expand(joint, "ball")
        else:
            limits = tuple(model.jnt_range[index].tolist()) if model.jnt_limited[index] else UNLIMITED
            joint = replace(joint, kind=KINDS[kind], axis=model.jnt_axis[index].copy(), limits=limits)
            origin = joint.origin @ joint.motion(-rest(model, index))
            joints.append(replace(joint, origin=origin, continuous=kind == "hinge" and limits == UNLIMITED))
        parent, origin = joint.child, transform(-anchor)
    return [*joints, Joint(f"mount of {names[body]}", parent, names[body], origin=origin)]


def solid_of(model: Any, index: int) -> Solid:
    """A geom, in its body's frame."""
    geom = model.geom(index)
    match kind := kind_of("Geom", geom.type[0]):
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
            raise InputError(f"{model.body(geom.bodyid[0]).name or 'a link'} cannot be a {kind}")
    return own.placed(pose_of(geom))
