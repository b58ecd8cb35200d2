"""What limits the joints of a MuJoCo model besides their ranges: equalities, tendons and servos."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from handrail.errors import InputError, require
from handrail.robots.description import UNLIMITED, Coupling, Description

Weights = tuple[tuple[str, float], ...]


def kind_of(enumeration: str, value: int) -> str:
    """A value of one of MuJoCo's enumerations in lower case, such as `hinge` of `Joint`."""
    return getattr(require("mujoco", "arm"), f"mjt{enumeration}")(int(value)).name.partition("_")[2].lower()


def joint_name(model: Any, joint: int) -> str:
    """Its name, or one made from its index."""
    return model.joint(joint).name or f"joint {joint}"


def rest(model: Any, joint: int) -> float:
    """A hinge's or a slide's value in the pose that the file shows."""
    return float(model.qpos0[model.jnt_qposadr[joint]])


def coupled(description: Description, model: Any) -> Description:
    """The robot with the model's equalities between joints, and the limits of its tendons and its servos."""
    joints, locked, loose = dict(description.moving), {}, []
    for index in np.flatnonzero(model.eq_active0).tolist():
        first, second, terms = model.eq_obj1id[index], model.eq_obj2id[index], model.eq_data[index]
        label = model.equality(index).name or f"equality {index}"
        if (kind := kind_of("Eq", model.eq_type[index])) != "joint":
            loose.append(label)
            for name in _loop(model, index) & joints.keys() if kind == "connect" else ():
                joints[name] = replace(joints[name], looped=True)
        elif (name := joint_name(model, first)) not in joints:
            continue
        elif second < 0 or not terms[1:5].any():
            locked[name] = rest(model, first) + terms[0]
        else:  # the joint that comes later in the file follows the other
            gain, offset = terms[1], rest(model, first) + terms[0] - terms[1] * rest(model, second)
            pairs = [(name, (joint_name(model, second), gain, offset))]
            pairs += [(pairs[0][1][0], (name, 1 / gain, -offset / gain))] if gain else []
            options = [pair for pair in pairs[:: 1 if first > second else -1] if joints[pair[0]].mimic is None]
            if terms[2:5].any() or not options or _source(joints, name) == _source(joints, joint_name(model, second)):
                loose.append(label)
            else:
                joints[options[0][0]] = replace(joints[options[0][0]], mimic=options[0][1])
    notes = (f"Whether the joints obey these equalities is unchecked: {', '.join(loose)}.",) * bool(loose)
    own = [one for one in (*_tendons(model, description), *_servos(model)) if set(dict(one.weights)) <= set(joints)]
    description = replace(description.changing(joints), couplings=tuple(own), notes=description.notes + notes)
    drives = {name: description.drive(joints[name]) for name in locked}
    return description.locking(
        {own.name: (locked[name] - offset) / gain for name, (own, gain, offset) in drives.items()}
    )


def _loop(model: Any, equality: int) -> set[str]:
    """The joints between the two bodies that an equality connects."""
    ends, bodies = [model.eq_obj1id[equality], model.eq_obj2id[equality]], set[int]()
    on_sites = hasattr(model, "eq_objtype") and kind_of("Obj", model.eq_objtype[equality]) == "site"
    for body in model.site_bodyid[ends] if on_sites else ends:
        while body:
            bodies, body = bodies ^ {int(body)}, model.body_parentid[body]
    return {joint_name(model, joint) for joint in range(model.njnt) if model.jnt_bodyid[joint] in bodies}


def _source(joints: dict[str, Any], name: str) -> str:
    while joints[name].mimic:
        name = joints[name].mimic[0]
    return name


def _tendon_weights(model: Any, tendon: int) -> Weights | None:
    """The joints whose weighted sum is a fixed tendon's length, or None for a spatial one."""
    wraps = range(first := model.tendon_adr[tendon], first + model.tendon_num[tendon])
    if kind_of("Wrap", model.wrap_type[first]) != "joint":
        return None
    return tuple((joint_name(model, model.wrap_objid[own]), float(model.wrap_prm[own])) for own in wraps)


def _tendons(model: Any, description: Description) -> Iterator[Coupling]:
    for tendon in np.flatnonzero(model.tendon_limited).tolist():
        name = f"tendon {model.tendon(tendon).name or tendon}"
        if weights := _tendon_weights(model, tendon):
            yield Coupling(name, weights, tuple(model.tendon_range[tendon].tolist()))
            continue
        wraps = range(first := model.tendon_adr[tendon], first + model.tendon_num[tendon])
        sites = [model.wrap_objid[own] for own in wraps if kind_of("Wrap", model.wrap_type[own]) == "site"]
        if any((model.body(own).name or f"body {own}") in description.above for own in model.site_bodyid[sites]):
            raise InputError(f"{name} is a spatial tendon with a range, which is not supported")


def _servos(model: Any) -> Iterator[Coupling]:
    """The positions and speeds that servos can be told. A motor's `ctrlrange` bounds a force, which is unchecked.

    A servo's force is `gain * input + bias @ (1, length, velocity)`, and it settles where that is 0.
    """
    for index in range(model.nu):
        gain, bias = float(model.actuator_gainprm[index, 0]), model.actuator_biasprm[index, :3].tolist()
        target, gear = model.actuator_trnid[index, 0], float(model.actuator_gear[index, 0])
        if kind_of("Bias", model.actuator_biastype[index]) != "affine" or not gain or not gear:
            continue
        name, dynamics = (
            f"actuator {model.actuator(index).name or index}",
            kind_of("Dyn", model.actuator_dyntype[index]),
        )
        control = model.actuator_ctrlrange[index].tolist() if model.actuator_ctrllimited[index] else UNLIMITED
        inputs = model.actuator_actrange[index].tolist() if model.actuator_actlimited[index] else UNLIMITED
        limits, speed = UNLIMITED, math.inf
        if dynamics != "integrator":
            inputs = max(inputs[0], control[0]), min(inputs[1], control[1])
        if bias[1] < 0:
            low, high = sorted((gain * own + bias[0]) / -bias[1] for own in inputs)
            limits = low, high
            speed = _top(control) * abs(gain / bias[1]) if dynamics == "integrator" else math.inf
        elif bias[2] < 0:
            speed = _top(inputs) * abs(gain / bias[2])
        if limits == UNLIMITED and speed == math.inf:
            continue
        transmission = kind_of("Trn", model.actuator_trntype[index])
        weights = _tendon_weights(model, target) if transmission == "tendon" else None
        if transmission.startswith("joint") and kind_of("Joint", model.jnt_type[target]) in ("hinge", "slide"):
            weights = ((joint_name(model, target), 1.0),)
        if weights is None:
            raise InputError(f"{name} has a range, which is supported only on a hinge, a slide or a fixed tendon")
        yield Coupling(name, tuple((joint, gear * weight) for joint, weight in weights), limits, speed)


def _top(ends: Any) -> float:
    """The speed that a range allows in both directions or, if it has only one, in that."""
    return min(map(abs, ends)) or max(map(abs, ends))
