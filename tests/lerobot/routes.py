"""LeRobot's own scripts on its own SO-101 class, over a bus that drives MuJoCo.

    python tests/lerobot/routes.py so101_new_calib.urdf --out DIR

trains three small policies, and prints the table of docs/so101.md.
"""

import argparse
import contextlib
import json
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).parents[1]))

import grpc
import tiny
import torch
from arms import NAMES, write_calibration
from backbone import write_backbone
from feetech import TICK, Port
from lerobot.async_inference import policy_server, robot_client
from lerobot.datasets import LeRobotDataset
from lerobot.robots.so_follower import SOFollower
from lerobot.scripts import lerobot_replay, lerobot_rollout
from lerobot.transport import services_pb2_grpc
from lerobot.utils.import_utils import register_third_party_plugins

from handrail import SafetyFilter
from handrail.hosts.robot import RobotGuard
from handrail.results.table import Table
from handrail.tasks.so101.simulator import TABLE, TABLE_TOP, Simulator

ROUTES = [
    *(("rollout", name) for name in tiny.SETTINGS),
    ("rtc", "smolvla"),
    *(("async", name) for name in ("act", "smolvla")),  # LeRobot's server cannot run its own DiffusionPolicy
    ("replay", None),
]
CAMERA = f"--robot.cameras={{top: {{type: blank, width: {tiny.SIDE}, height: {tiny.SIDE}, fps: 30}}}}"


def radians(readings):
    return np.append(np.radians(readings[:5]), np.radians(-10) + readings[5] / 100 * 1450 * TICK)


class Run:
    """One run of a script, and what the servos, the filter and MuJoCo saw of it."""

    def __init__(self, folder, file, start, boxes, stiffness=17.8):
        self.folder, self.start, self.limit = folder, start, None
        self.simulator = Simulator(file, radians(start), boxes, stiffness)
        shapes = [
            {"type": "box", "name": name, "center": list(own[0]), "size": list(own[1])}
            for name, own in ({TABLE: TABLE_TOP} | boxes).items()
        ]
        (folder / "scene.json").write_text(json.dumps({"robot": {"urdf": str(file)}, "constraint": shapes}))
        write_calibration(folder)
        self.asked, self.sent, self.goals, self.reports, self.gains = [], [], [], [], []
        self.checked, self.unchecked = None, 0

    def on_goal(self, joints):
        self.goals.append(joints)
        self.unchecked += self.checked is None or np.abs(joints - self.checked).max() > 1.001 * TICK
        self.checked = None
        if len(self.goals) == self.limit:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def watched(self):
        """The spies only record. `gains` are the seconds of processor time that the guard adds to each command."""
        commit, guarded, plain, own = SafetyFilter.commit, RobotGuard.send_action, SOFollower.send_action, [0.0]
        port = Port(self.simulator, self.on_goal)
        write = port.write

        def committing(guard, decision):
            self.checked = decision.commands[0]
            self.reports.append(commit(guard, decision))
            return self.reports[-1]

        def asking(guard, action):
            self.asked.append(dict(action))
            own[0] = -time.thread_time()
            result = guarded(guard, action)
            self.gains.append(own[0] + time.thread_time())
            return result

        def not_counted(function, *args):
            before, start = own[0], time.thread_time()
            result = function(*args)
            own[0] = before - (time.thread_time() - start)
            return result

        def sending(robot, action):
            self.sent.append(dict(action))
            return not_counted(plain, robot, action)

        port.write = lambda packet: not_counted(write, packet)
        with (
            mock.patch("serial.Serial", lambda **_: port),
            mock.patch.object(SafetyFilter, "commit", committing),
            mock.patch.object(RobotGuard, "send_action", asking),
            mock.patch.object(SOFollower, "send_action", sending),
            mock.patch("signal.signal"),
            contextlib.chdir(self.folder),
        ):
            yield
        port.catch_up()
        self.simulator.run_until(self.simulator.data.time + 1)

    def __call__(self, route, policy, seconds, guarded=True, more=()):
        kind = ["--robot.type=guarded_so101_follower", "--robot.scene=scene.json"]
        options = kind if guarded else ["--robot.type=so101_follower"]
        options += ["--robot.port=servos", "--robot.id=arm", f"--robot.calibration_dir={self.folder}", *more]
        with self.watched(), contextlib.ExitStack() as stack:
            if route == "replay":
                script, own = lerobot_replay.main, self._recording(seconds)
            elif route == "async":
                script, own, self.limit = _client, _client_options(stack, policy), int(30 * seconds)
            else:
                script, own = lerobot_rollout.main, [f"--policy.path={policy}", f"--duration={seconds}", CAMERA]
                own += ["--task=reach", "--device=cpu", *["--inference.type=rtc"] * (route == "rtc")]
            with mock.patch.object(sys, "argv", [route, *options, *own]):
                script()
        return self

    def _recording(self, seconds):
        root = self.folder / f"recording-{time.time_ns()}"
        features = {"action": {"dtype": "float32", "shape": (6,), "names": list(NAMES)}}
        dataset = LeRobotDataset.create("local/reach", 30, features, root, use_videos=False)
        for row in tiny.demonstration(self.start[None], int(30 * seconds))[0]:
            dataset.add_frame({"action": row.astype(np.float32), "task": "reach"})
        dataset.save_episode()
        dataset.finalize()
        return ["--dataset.repo_id=local/reach", f"--dataset.root={root}", "--dataset.episode=0", "--play_sounds=false"]


def _client():
    """What `python -m lerobot.async_inference.robot_client` does, until its user interrupts it."""
    register_third_party_plugins()
    with contextlib.suppress(KeyboardInterrupt):
        robot_client.async_client()


def _client_options(stack, policy):
    server = grpc.server(ThreadPoolExecutor(4))
    services_pb2_grpc.add_AsyncInferenceServicer_to_server(
        policy_server.PolicyServer(policy_server.PolicyServerConfig(obs_queue_timeout=0.2)), server
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    stack.callback(lambda: server.stop(0).wait())
    options = [f"--server_address=127.0.0.1:{port}", f"--policy_type={policy.name}", "--actions_per_chunk=32"]
    return [*options, f"--pretrained_name_or_path={policy}", "--task=reach", CAMERA]


def saved(folder, name, steps=0, **options):
    """The folder of a policy that was trained for so many steps."""
    if not (path := folder / name).exists():
        parts = tiny.build(name, write_backbone(folder / "backbone") if name == "smolvla" else None, **options)
        if steps:
            print(f"{name}: loss {tiny.train(*parts[:2], steps):.4f}", file=sys.stderr)
        for part in parts:
            part.save_pretrained(path)
    return path


def random_run(folder, file, seed, near=True):
    """From the left, over or into a box, towards a place below the table. The servos are up to 40% softer."""
    random = np.random.default_rng(seed)
    start, size = random.uniform(*tiny.STARTS), random.uniform([0.04, 0.04, 0.04], [0.1, 0.08, 0.1])
    box = ([random.uniform(0.22, 0.3), random.uniform(-0.04, 0.04), size[2] / 2], size.tolist())
    boxes = {"box": box} if near else {TABLE: ([0, 0, -0.5], TABLE_TOP[1])}
    torch.manual_seed(seed)
    return Run(folder, file, start, boxes, random.uniform(0.6, 1) * 17.8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=15, help="guarded ones, for each route")
    parser.add_argument("--controls", type=int, default=2, help="unguarded ones, and as many with nothing near")
    options = parser.parse_args()
    (folder := options.out.resolve()).mkdir(exist_ok=True)
    logging.disable(logging.ERROR)
    rows, gains = [], {True: [], False: []}
    for number, (route, name) in enumerate(ROUTES):
        policy, file = name and saved(folder, name, 1000), options.robot.resolve()
        seeds, few = range(1000 * number, 1000 * number + options.runs), options.controls
        runs = [random_run(folder, file, seed)(route, policy, 4) for seed in seeds]
        plain = [random_run(folder, file, seed)(route, policy, 4, guarded=False) for seed in seeds[:few]]
        free = [random_run(folder, file, seed, near=False)(route, policy, 4) for seed in seeds[:few]]
        for run in runs + free:
            for gain, report in zip(run.gains, run.reports, strict=False):
                gains[report.outcome == "passed"].append(1000 * gain)
        rows.append(
            {"route": route, "policy": name, "runs": len(runs), "commands": sum(len(run.goals) for run in runs)}
            | {"unchecked": sum(int(run.unchecked) for run in runs + free)}
            | {"not safe": sum(not report.safe for run in runs for report in run.reports)}
            | {"touched": sum(bool(run.simulator.touched) for run in runs)}
            | {"got past": sum(bool(np.max(run.goals, 0)[0] > np.radians(30)) for run in runs)}
            | {"unguarded, touched": sum(bool(run.simulator.touched) for run in plain)}
            | {"nothing near, commands": sum(len(run.sent) for run in free)}
            | {"changed": sum(a != b for run in free for a, b in zip(run.asked, run.sent, strict=True))}
        )
        print(rows[-1], file=sys.stderr, flush=True)
    kinds = {"passed": gains[True], "changed": gains[False], "all": gains[True] + gains[False]}
    notes = [f"{len(own)} {name}: ms at 50% and 99%: {np.percentile(own, [50, 99])}" for name, own in kinds.items()]
    print(Table("LeRobot's scripts on a simulated SO-101", rows, notes))


if __name__ == "__main__":
    main()
