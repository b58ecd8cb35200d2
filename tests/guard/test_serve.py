"""`handrail serve`, between a client and a policy server that these tests start on the loopback address."""

import contextlib
import json
import threading

import numpy as np
import pytest

from handrail import InputError
from handrail.cli.parser import build_parser
from handrail.cli.serve_options import FORMS
from handrail.hosts import action_filter

msgpack = pytest.importorskip("msgpack")
websockets = pytest.importorskip("websockets")
from websockets.sync.client import connect  # noqa: E402
from websockets.sync.server import serve  # noqa: E402

from handrail.serving.proxy import Proxy  # noqa: E402


def encoded(values, dtype="<f4"):
    array = np.asarray(values, dtype)
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def decoded(entry):
    return np.ndarray(entry[b"shape"], entry[b"dtype"], entry[b"data"])


def onwards(message):
    here = decoded(msgpack.unpackb(message)["state"])
    return msgpack.packb({"actions": encoded(here + np.arange(1, 7)[:, None] * [0.02, 0]), "timing": {"ms": 3}})


@contextlib.contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


class Rig:
    """The `policy` may be replaced between calls."""

    def __init__(self, stack, folder):
        self.policy, self.stack, self.seen = onwards, stack, []
        (folder / "scene.json").write_text(json.dumps({"constraint": [{"type": "limit", "on": ["x"], "max": 0.5}]}))
        self.server = serve(self.answer, "127.0.0.1", 0)
        port = stack.enter_context(running(self.server))
        self.arguments = ["serve", str(folder / "scene.json"), "--policy", f"127.0.0.1:{port}"]
        self.arguments += [
            "--actions",
            "joints",
            "--channels",
            "x",
            "y",
            "--dt",
            "0.1",
            "--execute",
            "4",
            "--position",
            "state",
            "--port",
            "0",
        ]
        self.proxy = Proxy(build_parser().parse_args([*self.arguments, "--deadline", "60", "--max-size", "1"]))
        self.listener = self.proxy.listen()
        self.address = f"ws://127.0.0.1:{stack.enter_context(running(self.listener))}"

    def answer(self, connection):
        with contextlib.suppress(websockets.ConnectionClosed):
            connection.send(msgpack.packb({"key": connection.request.headers.get("Authorization")}))
            for message in connection:
                self.seen.append(message)
                if (reply := self.policy(message)) is None:
                    return
                connection.send(reply)

    def client(self, **options):
        connection = self.stack.enter_context(connect(self.address, proxy=None, **options))
        self.metadata = msgpack.unpackb(connection.recv())
        return connection


def infer(client, position):
    client.send(msgpack.packb({"state": encoded(position), "image": encoded(np.zeros((8, 8, 3)), "u1")}))
    reply = msgpack.unpackb(client.recv())
    return decoded(reply["actions"]), reply


@pytest.fixture
def rig(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Rig(stack, tmp_path)


def test_it_passes_what_is_safe_stops_at_a_wall_and_keeps_a_filter_for_each_client(rig):
    client, other = rig.client(additional_headers={"Authorization": "Api-Key test"}), None
    assert rig.metadata == {"key": "Api-Key test"} and rig.listener.socket.getsockname()[0] == "127.0.0.1"
    actions, reply = infer(client, [0, 0])
    assert np.array_equal(actions[:4], decoded(msgpack.unpackb(onwards(rig.seen[0]))["actions"])[:4])
    assert actions.dtype == np.float32 and actions.shape == (6, 2) and (actions[4:] == actions[3]).all()
    assert reply["timing"] == {"ms": 3} and reply["handrail"]["outcome"] == "passed"
    other, far = rig.client(), [-9, 9]
    for _ in range(12):
        actions, reply = infer(client, actions[3])
        ahead, told = infer(other, far)
        far = ahead[3]
        assert actions[:, 0].max() <= 0.5 and reply["handrail"]["safe"] and told["handrail"]["outcome"] == "passed"
    assert actions[3, 0] > 0.45


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "failed"),
        ("Traceback\nValueError: no such prompt", "no such prompt"),
        (b"\xc1", "not MessagePack"),
        (msgpack.packb([1]), "not a map"),
        (msgpack.packb({}), "has no actions"),
        (msgpack.packb({"actions": encoded(np.zeros((6, 3)))}), "2 columns"),
        (msgpack.packb({"actions": encoded(np.zeros((2, 2)))}), "4 rows"),
        (msgpack.packb({"actions": encoded(np.full((6, 2), np.nan))}), "NaN"),
        (msgpack.packb({"actions": encoded(np.zeros((6, 2)), "<f8") | {b"dtype": "|O"}}), "its type is |O"),
        (msgpack.packb({"actions": encoded(np.zeros((6, 2))) | {b"shape": [10**9, 2]}}), "not an array"),
        (bytes(2**20 + 1), "failed"),
    ],
    ids=range(11),
)
def test_a_failure_or_nonsense_gives_the_checked_stop_and_it_then_goes_on(rig, answer, cause):
    client = rig.client()
    last = infer(client, [0, 0])[0][3]
    rig.policy = lambda _: answer
    actions, reply = infer(client, last)
    assert actions.shape == (6, 2) and (actions == last).all()
    assert reply["handrail"]["safe"] and reply["handrail"]["outcome"] == "hold" and cause in reply["handrail"]["cause"]
    rig.policy = onwards
    assert infer(client, last)[1]["handrail"]["outcome"] == "passed"


def test_a_late_answer_is_dropped(rig):
    released, rig.proxy.options.deadline = threading.Event(), 0.05
    rig.policy = lambda _: released.wait() and msgpack.packb({"actions": encoded(np.full((6, 2), -0.01))})
    client = rig.client()
    try:
        for _ in range(2):
            actions, reply = infer(client, [0, 0])
            assert not actions.any() and "did not answer" in reply["handrail"]["cause"]
    finally:
        rig.policy = onwards
        released.set()
    replies = (infer(client, [0, 0])[0] for _ in range(1000))
    assert next(own for own in replies if own.any())[0] == pytest.approx([0.02, 0])


def test_with_no_server_the_robot_holds(rig):
    rig.server.shutdown()
    actions, reply = infer(rig.client(), [0.25, 0])
    assert rig.metadata == {} and actions.tolist() == [[0.25, 0]] * 4 and reply["handrail"]["safe"]


def test_a_bad_client_is_told_why_and_others_are_served(rig):
    for message, cause in [
        (msgpack.packb({"image": 1}), "has no state"),
        (msgpack.packb({"state": [0.0]}), "2 finite"),
    ]:
        (client := rig.client()).send(message)
        assert cause in client.recv()
    with pytest.raises(websockets.ConnectionClosed):
        (client := rig.client()).send(bytes(2**20 + 1))
        client.recv()
    with pytest.raises(websockets.InvalidStatus):
        rig.client(origin="http://localhost")
    assert infer(rig.client(), [0, 0])[1]["handrail"]["safe"]


def test_mistakes_in_the_options_are_errors_at_the_start(rig):
    assert tuple(action_filter.FORMS) == FORMS
    for more, cause in [
        ("--channels a b", "unknown channel"),
        ("--policy http://a", "--policy"),
        ("--hand h", "--hand"),
    ]:
        with pytest.raises(InputError, match=cause):
            Proxy(build_parser().parse_args(rig.arguments + more.split()))


def test_joints_are_found_from_a_hand_and_the_reply_is_then_never_safe():
    from guard.test_forms import START, hand, robot

    from handrail import ActionFilter, Scene
    from handrail.serving.position import HandKeys
    from handrail.serving.session import Session

    guard = ActionFilter(Scene([], robot()), "libero", link="tip")
    keys, (place, turn, _) = HandKeys(["state"], guard.convention.poses, "tip", START), hand(START + 0.1)
    message = {"state": encoded([*place, *turn.as_rotvec(), 0.04, -0.04])}
    assert hand(keys(message))[0] == pytest.approx(place, abs=1e-3)
    session = Session(guard, keys, lambda _: msgpack.packb({"actions": encoded(np.zeros((5, 7)))}), 5, 5)
    told = msgpack.unpackb(session.answer(msgpack.packb(message)))["handrail"]
    assert told["outcome"] == "passed" and not told["safe"] and "elbow" in told["reason"]
