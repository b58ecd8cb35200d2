"""The proxy's server."""

from argparse import Namespace
from contextlib import closing, suppress
from http import HTTPStatus
from threading import Lock

import numpy as np
from websockets.exceptions import ConnectionClosed, InvalidURI
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve
from websockets.uri import parse_uri

from handrail.errors import HandrailError, InputError
from handrail.hosts.action_filter import ActionFilter
from handrail.hosts.conventions.hand import HandPoses
from handrail.hosts.journal import LOGGER
from handrail.scene import Scene
from handrail.serving.messages import pack, unpack
from handrail.serving.position import HandKeys, JointKeys
from handrail.serving.session import MAX_ROWS, Session
from handrail.serving.upstream import PolicyFailed, Upstream

MEGABYTE = 2**20
HEALTH = "/healthz"
"""Where openpi's server says that it is up."""


class Proxy:
    """Takes the options of `handrail serve`. A mistake in them is an error here, and not at the first client."""

    def __init__(self, options: Namespace) -> None:
        self.options, self._lock, self._read_at = options, Lock(), -1
        self.address = options.policy if "://" in options.policy else f"ws://{options.policy}"
        try:
            parse_uri(self.address)
        except (InvalidURI, ValueError) as error:
            raise InputError(f"--policy must be HOST:PORT or a ws:// or wss:// address: {error}") from error
        if not options.execute <= (options.rows or options.execute) <= MAX_ROWS:
            raise InputError(f"--rows must be from --execute to {MAX_ROWS}")
        self._new_filter()

    def _scene(self) -> Scene:
        """It is read again for a new client, if its file has changed."""
        with self._lock:
            if (changed := self.options.scene.stat().st_mtime_ns) != self._read_at:
                self._read, self._read_at = Scene.load(self.options.scene), changed
            return self._read

    def _new_filter(self) -> tuple[ActionFilter, JointKeys]:
        options, scene = self.options, self._scene()
        names = ("channels", "link", "rotation", "dt", "tracking", "carried")
        guard = ActionFilter(scene, options.actions, **{name: getattr(options, name) for name in names})
        if options.hand is None:
            return guard, JointKeys(options.position)
        if not isinstance(hand := guard.convention, HandPoses) or len(scene.start or ()) != len(hand.channels):
            raise InputError("--hand needs actions that are poses, and the arm's joints at rest as the scene's start")
        return guard, HandKeys(options.position, hand.poses, options.hand, np.array(scene.start))

    def listen(self) -> Server:
        """A server that has yet to `serve_forever`. A web page's request, which has an origin, is refused."""
        options = self.options
        return serve(
            self._serve,
            options.host,
            options.port,
            origins=[None],
            compression=None,
            process_request=_health,
            max_size=options.max_size * MEGABYTE,
            max_queue=2,
        )

    def _serve(self, client: ServerConnection) -> None:
        options, headers = self.options, client.request.headers if client.request else {}
        passed = {name: headers[name] for name in ["Authorization"] if name in headers}
        upstream = Upstream(self.address, passed, options.deadline, options.max_size * MEGABYTE)
        with closing(upstream), suppress(ConnectionClosed):
            client.send(_greeting(upstream))
            try:
                session = Session(*self._new_filter(), upstream.ask, options.execute, options.rows or options.execute)
                for message in client:
                    client.send(session.answer(message))
            except (HandrailError, OSError) as error:
                LOGGER.error("handrail: %s", error)
                client.send(f"handrail: {error}")  # openpi's client raises any text that it is sent
                client.close(CloseCode.POLICY_VIOLATION)


def _greeting(upstream: Upstream) -> bytes:
    """The policy server's metadata, or none."""
    try:
        return pack(unpack(upstream.ask(None)))
    except (PolicyFailed, InputError) as error:
        LOGGER.warning("handrail: the client gets no metadata: %s", error)
        return pack({})


def _health(connection: ServerConnection, request: Request) -> Response | None:
    return connection.respond(HTTPStatus.OK, "OK\n") if request.path == HEALTH else None
