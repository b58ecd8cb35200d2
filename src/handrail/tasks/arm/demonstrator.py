"""Scripted demonstrations on an empty table, from poses spread widely so that the policy recovers from a push."""

import numpy as np
from numpy.typing import NDArray

from handrail.tasks.arm.geometry import (
    DT,
    GRASP_HEIGHT,
    OPEN,
    PICK,
    PLACE,
    REACH,
    SHUT,
    Array,
    bare,
    polar,
    pose_over,
    tips,
)

LENGTH = 32
"""The steps in one demonstration."""
SPEED, FINGER_SPEED = 0.8, 0.07
HOVER = 0.13
"""How far above a can or its destination the tip travels."""


def observe(joints: Array, tip: Array, target: Array, mode: NDArray[np.int64]) -> Array:
    """What the policy is given (row, 19): the joints, the target, the way to it far and near, and what to do there."""
    finger = (joints[:, 7:] - SHUT) / (OPEN - SHUT)
    way = target - tip
    near = way / (0.03 + np.linalg.norm(way, axis=1, keepdims=True))
    upright = joints[:, :7] - [0, 0, 0, -2, 0, 2, 0.8]
    return np.hstack([upright, finger, 3 * target - [1, 0, 0.5], 3 * way, 2 * near, mode[:, None] == [PICK, PLACE]])


def demonstrate(seed: int, episodes: int) -> NDArray[np.float32]:
    """Rows (episode, LENGTH, 8 + 8 + 19): the next set point, the present one, and the observation."""
    random = np.random.default_rng(seed)
    joints, target, mode = _draw(random, episodes)
    speed = SPEED * random.uniform(0.85, 1.15, (episodes, 1))
    outward, upward = random.uniform([-0.08, -0.02], [0.08, 0.08], (episodes, 2)).T
    bow = polar(outward, np.arctan2(target[:, 1], target[:, 0]), upward)
    rows = []
    for _ in range(LENGTH):
        tip = tips(joints)
        following = joints + _step(joints, tip, target, mode, speed, bow)
        rows.append(np.hstack([following, joints, observe(joints, tip, target, mode)]))
        joints = following
    return np.stack(rows, 1).astype(np.float32)


def _step(joints: Array, tip: Array, target: Array, mode: NDArray[np.int64], speed: Array, bow: Array) -> Array:
    """Go straight in joint space to a point that sinks onto the target; far from it and low, rise first."""
    apart = np.linalg.norm((target - tip)[:, :2], axis=1, keepdims=True)
    handling = (mode != REACH)[:, None]
    aim = (
        target + bow * np.clip(apart / 0.3 - 0.3, 0, 1) + handling * np.clip(2.5 * apart - 0.015, 0, HOVER) * [0, 0, 1]
    )
    toward = _slowed(0.4 * (pose_over(aim) - joints), speed)
    low = np.clip((np.where(handling, 0.16, 0.1) - tip[:, 2:]) / 0.05, 0, 1) * np.clip(apart / 0.04 - 1, 0, 1)
    step = (1 - low) * toward + low * _slowed(pose_over(tip + np.array([0, 0, 0.025])) - pose_over(tip), speed)
    there = np.linalg.norm(target - tip, axis=1) < 0.012
    finger = np.where(np.where(mode == PLACE, ~there, there & (mode == PICK)), SHUT, OPEN)
    step[:, 7] = np.clip(finger - joints[:, 7], -FINGER_SPEED * DT, FINGER_SPEED * DT)
    return step


def _slowed(step: Array, speed: Array) -> Array:
    return step * np.minimum(1, speed * DT / np.abs(step[:, :7]).max(1, keepdims=True).clip(1e-9))


def _draw(random: np.random.Generator, count: int) -> tuple[Array, Array, NDArray[np.int64]]:
    mode = random.integers(3, size=count)
    radius, azimuth, height = random.uniform([0.35, -1.35, 0.08], [0.7, 1.35, 0.45], (count, 3)).T
    target = polar(radius, azimuth, np.where(mode == REACH, height, GRASP_HEIGHT))
    radius, azimuth, height = random.uniform([0.25, -1.5, 0], [0.75, 1.5, 1], (count, 3)).T
    anywhere = polar(radius, azimuth, 0.05 + 0.65 * height**1.7)
    close = random.random((count, 1)) < 0.3
    nearby = target + random.normal(size=(count, 3)) * random.choice([0.005, 0.02, 0.06], (count, 1))
    nearby[:, 2] = GRASP_HEIGHT - 0.01 + np.abs(nearby[:, 2] - GRASP_HEIGHT + 0.01)
    usual = np.where(mode == PLACE, SHUT, OPEN)
    finger = np.where(random.random(count) < 0.7, usual, random.uniform(SHUT - 0.012, OPEN + 0.01, count))
    joints = pose_over(np.where(close, nearby, anywhere), finger.clip(SHUT - 0.003, OPEN + 0.002))
    push = random.choice([0, 0.1, 0.25, 0.45], (count, 1)) * np.where(close, 0.15, 1)
    joints[:, :7] += push * random.normal(size=(count, 7))
    low, high = bare()[0].jnt_range[:8].T
    return joints.clip(low, high), target, mode
