"""robosuite's Panda moves a cube among obstacles, through openpi's client, with and without `handrail serve`.

Run it in an environment with robosuite 1.5.2 and openpi-client. It needs no Handrail there:

    python pick_and_place.py --handrail /path/to/handrail --episodes 100
"""

import argparse
import json
import shlex
import subprocess
import tempfile
import threading
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path

import numpy as np
import policy_server
import robosuite
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from robosuite.environments.manipulation.lift import Lift
from robosuite.utils.transform_utils import quat2axisangle

TABLE, EXECUTED, STEPS = 0.8, 5, 600
"""The height of the table's top, the rows of each chunk that are executed, and the most steps of an episode."""
OBSTACLES = ("obstacle0", "obstacle1", "obstacle2")
SMALLEST, LARGEST = np.array([[0.04, 0.03, 0.07], [0.12, 0.06, 0.14]])
HAND, GRIP = "robot0_right_hand", "gripper0_right_grip_site"


class Obstructed(Lift):
    """The cube lies on one side, and belongs on the other. One to three boxes stand between, one of them in the way."""

    def __init__(self):
        self.touched = set()
        super().__init__(
            "Panda", has_offscreen_renderer=False, use_camera_obs=False, hard_reset=False, ignore_done=True, seed=0
        )

    def _load_model(self):
        super()._load_model()
        for name in OBSTACLES:  # at their largest, so that the bounds which MuJoCo compiles hold for any size
            body = ET.SubElement(self.model.worldbody, "body", name=name, mocap="true", pos="0 0 -1")
            ET.SubElement(body, "geom", name=name, type="box", size=" ".join(map(str, LARGEST / 2)))

    def arrange(self, seed):
        random = self.rng = np.random.default_rng(seed)
        side, place = random.choice([-1, 1]), self.placement_initializer
        origin, self.goal = ([random.uniform(-0.1, 0.08), sign * random.uniform(0.24, 0.3)] for sign in (side, -side))
        place.x_range, place.y_range, place.rotation = [origin[0]] * 2, [origin[1]] * 2, 0.0
        sizes = random.uniform(SMALLEST, LARGEST, (random.integers(1, 4), 3))
        across = [(origin[0] + self.goal[0]) / 2 + random.uniform(-0.03, 0.03), *random.uniform(-0.25, 0.25, 2)]
        self.boxes = [
            ([x, random.uniform(-0.04, 0.04), TABLE + size[2] / 2], size)
            for x, size in zip(across, sizes, strict=False)
        ]
        self.reset()
        for name, (center, size) in zip(OBSTACLES, self.boxes, strict=False):
            self.sim.data.set_mocap_pos(name, center)
            self.sim.model.geom_size[self.sim.model.geom_name2id(name)] = size / 2
        self.sim.forward()
        self.touched = set()

    def _pre_action(self, action, policy_step=False):
        """At every step of the physics, note what touches an obstacle, and whether the robot touches the table."""
        super()._pre_action(action, policy_step)
        for pair in self.sim.data.contact.geom[self.sim.data.contact.dist < 0].tolist():
            names = sorted(self.sim.model.geom_id2name(own) or "" for own in pair)
            on_table = "table_collision" in names and names[0].startswith(("robot0", "gripper0"))
            if on_table or any(name.startswith("obstacle") for name in names):
                self.touched.add(" and ".join(names))

    def write_scene(self, folder):
        """The arm is robosuite's own model. It always holds a box that covers the cube in any grasp."""
        robot = self.robots[0]
        if not (folder / "panda.xml").exists():
            (folder / "panda.xml").write_text(robot.robot_model.get_xml())
        cube = {"link": GRIP, "center": [0, 0, 0.012], "size": [0.07, 0.07, 0.06], "name": "cube"}
        shapes = [{"type": "box", "center": center, "size": size.tolist()} for center, size in self.boxes]
        shapes.append(
            {
                "type": "box",
                "name": "table",
                "center": [0, 0, TABLE - 0.025],
                "size": [0.8, 0.8, 0.05],
                "allow": ["cube"],
            }
        )
        scene = {"robot": {"mjcf": "panda.xml", "held": [cube]}, "start": list(robot.init_qpos), "constraint": shapes}
        (folder / "scene.json").write_text(json.dumps(scene))


def episode(world, port, joints):
    """The loop of openpi's LIBERO client. It also tells the stand-in policy where the cube is, and where it belongs."""
    client, seen, told = WebsocketClientPolicy("127.0.0.1", port), world._get_observations(True), Counter()
    goal, steps, placed = np.append(world.goal, TABLE + world.cube.size[2]), 0, False
    while steps < STEPS and not (placed or world.touched):
        state = np.concatenate(
            [seen["robot0_eef_pos"], quat2axisangle(seen["robot0_eef_quat"]), seen["robot0_gripper_qpos"]]
        )
        message = {"observation/state": state, "observation/cube": seen["cube_pos"], "observation/goal": goal}
        reply = client.infer(message | ({"observation/joint_position": seen["robot0_joint_pos"]} if joints else {}))
        if report := reply.get("handrail"):
            told.update([report["outcome"], *["not safe"] * (not report["safe"])])
        for action in reply["actions"][:EXECUTED]:
            seen, steps = world.step(action)[0], steps + 1
        away = seen["cube_pos"] - goal
        placed = np.linalg.norm(away[:2]) < 0.03 and abs(away[2]) < 0.005 and seen["robot0_gripper_qpos"][0] > 0.03
    client._ws.close()
    return {"placed": bool(placed), "touched": sorted(world.touched), "steps": steps, "reports": dict(told)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--handrail", default="handrail", help="the command, in Handrail's own environment")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first episode")
    parser.add_argument("--unguarded", action="store_true")
    parser.add_argument("--no-joints", action="store_true", help="send only the hand's pose, as LIBERO's client does")
    options, results, proxy = parser.parse_args(), [], None
    robosuite.utils.log_utils.ROBOSUITE_DEFAULT_LOGGER.disabled = True
    with policy_server.listen() as server, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port, folder = server.socket.getsockname()[1], Path(scratch)
        position = ["observation/state", "--hand", HAND] if options.no_joints else ["observation/joint_position"]
        command = [*shlex.split(options.handrail), "serve", str(folder / "scene.json"), "--policy", f"127.0.0.1:{port}"]
        command += [
            "--actions",
            "libero",
            "--link",
            GRIP,
            "--execute",
            str(EXECUTED),
            "--port",
            "0",
            "--position",
            *position,
        ]
        world = Obstructed()
        try:
            for seed in range(options.seed, options.seed + options.episodes):
                world.arrange(seed)
                world.write_scene(folder)
                if proxy is None and not options.unguarded:
                    proxy = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
                    port = int(proxy.stdout.readline().rpartition(":")[2])
                results.append(episode(world, port, not options.no_joints))
                print(seed, json.dumps(results[-1]), flush=True)
        finally:
            if proxy is not None:
                proxy.terminate()
    touched = sum(bool(own["touched"]) for own in results)
    placed = sum(own["placed"] and not own["touched"] for own in results)
    print(f"of {len(results)} episodes, {touched} ended in a contact, and {placed} placed the cube")


if __name__ == "__main__":
    main()
