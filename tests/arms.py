"""A small arm with the SO-101's joints and names. Like the real one's, its URDF lists them tip first."""

import json
import math

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
NAMES = tuple(f"{name}.pos" for name in JOINTS)
PARTS = (  # the offset from the last joint, the axis, the range in degrees, and a box's centre and size
    ("0.04 0 0.06", "0 0 -1", (-110, 110), "0.02 0 0.02", "0.05 0.04 0.05"),
    ("0.03 0 0.055", "0 1 0", (-100, 100), "0 0 0.06", "0.02 0.04 0.08"),
    ("0.03 0 0.115", "0 1 0", (-97, 97), "0.07 0 0", "0.1 0.04 0.02"),
    ("0.135 0 0", "0 1 0", (-95, 95), "0.03 0 0", "0.04 0.04 0.03"),
    ("0.06 0 0", "-1 0 0", (-160, 160), "0.055 0 -0.01", "0.09 0.03 0.02"),
    ("0.025 0 0.02", "0 -1 0", (-10, 100), "0.04 0 0", "0.08 0.02 0.01"),
)
TICKS = {
    "shoulder_pan": (760, 3380),
    "shoulder_lift": (850, 3230),
    "elbow_flex": (900, 3120),
    "wrist_flex": (880, 3180),
    "wrist_roll": (0, 4095),
    "gripper": (2030, 3480),
}


def write_arm(folder):
    links, joints, parent = ['<link name="base"/>'], [], "base"
    for name, (offset, axis, (low, high), center, size) in zip(JOINTS, PARTS, strict=True):
        inertia = '<mass value="0.08"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/>'
        shape = f'<collision><origin xyz="{center}"/><geometry><box size="{size}"/></geometry></collision>'
        links.append(f'<link name="{name}_link"><inertial><origin xyz="{center}"/>{inertia}</inertial>{shape}</link>')
        limit = f'<limit lower="{math.radians(low)}" upper="{math.radians(high)}" velocity="10" effort="10"/>'
        ends = f'<parent link="{parent}"/><child link="{name}_link"/><origin xyz="{offset}"/><axis xyz="{axis}"/>'
        joints.insert(0, f'<joint name="{name}" type="revolute">{ends}{limit}</joint>')
        parent = f"{name}_link"
    (path := folder / "arm.urdf").write_text(f'<robot name="arm">{"".join(links + joints)}</robot>')
    return path


def write_calibration(folder, name="arm", **changes):
    entries = {
        joint: {"id": number, "drive_mode": 0, "homing_offset": 0, "range_min": low, "range_max": high}
        for number, (joint, (low, high)) in enumerate((TICKS | changes).items(), 1)
    }
    (path := folder / f"{name}.json").write_text(json.dumps(entries))
    return path
