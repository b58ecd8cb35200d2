"""A stand-in for openpi's policy server. Its scripted policy picks and places, and knows of no obstacle.

It gives chunks of LIBERO's actions: a step of the hand within ±1, and -1 for an open gripper.
"""

import numpy as np
from openpi_client import msgpack_numpy
from scipy.spatial.transform import Rotation
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

ROWS, OPEN, SHUT = 10, -1.0, 1.0
ROW = 0.013
"""About how many metres the hand moves in one row, under an action of 1."""
TOP = 0.7
CARRY = 0.08
"""How far above its resting place the cube is carried, in metres."""
DOWN = Rotation.from_rotvec([np.pi, 0, 0])


def chunk(observation):
    """It has no memory: it reads its stage from the hand, the fingers and the cube."""
    state, cube, goal = (np.array(observation[f"observation/{key}"]) for key in ("state", "cube", "goal"))
    hand, opening = state[:3], state[6] - state[7]
    held = np.linalg.norm(hand - cube) < 0.03 and 0.02 < opening < 0.055
    actions, up = np.zeros((ROWS, 7)), np.array([0, 0, 1.0])
    actions[:, 3:6] = 0.5 * (DOWN * Rotation.from_rotvec(state[3:6]).inv()).as_rotvec()
    target = goal + hand - cube if held else cube
    there = np.linalg.norm((hand - target)[:2]) < 0.012 and hand[2] - target[2] < 0.012
    placed = np.linalg.norm((cube - goal)[:2]) < 0.03 and cube[2] - goal[2] < 0.015
    actions[:, 6] = OPEN if placed or not (held or there) else SHUT
    for row in actions if not (there or placed) else ():
        away = np.linalg.norm((hand - target)[:2])
        aim = target + up * min(CARRY, 3 * max(away - 0.008, 0))
        aim[:2] = hand[:2] if aim[2] - hand[2] > 0.04 else aim[:2]
        step = 0.5 * (aim - hand) / ROW
        row[:3] = step / max(np.linalg.norm(step) / TOP, 1)
        hand = hand + ROW * row[:3]
    return actions.astype(np.float32)


def answer(connection):
    try:
        connection.send(msgpack_numpy.packb({"policy": "scripted"}))
        for message in connection:
            connection.send(msgpack_numpy.packb({"actions": chunk(msgpack_numpy.unpackb(message))}))
    except ConnectionClosed:
        pass


def listen(port=0):
    return serve(answer, "127.0.0.1", port, compression=None)


if __name__ == "__main__":
    listen(8000).serve_forever()
