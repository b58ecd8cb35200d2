"""One client's connection to the policy server, which may be down, late or broken."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from handrail.errors import HandrailError


class PolicyFailed(HandrailError):
    """The policy server gave no answer in time."""


class Upstream:
    """It connects when it is first needed, and again after a failure. A late answer is dropped.

    Args:
        deadline: the seconds that each call may take.
        max_size: of a message from the server, in bytes.
    """

    def __init__(self, address: str, headers: dict[str, str], deadline: float, max_size: int) -> None:
        self.address, self.headers, self.deadline, self.max_size = address, headers, deadline, max_size
        self._connection: ClientConnection | None = None
        self._pool, self._closed = ThreadPoolExecutor(1, "handrail-policy"), False
        self._latest: Future[bytes | str] | None = None

    def ask(self, message: bytes | None) -> bytes | str:
        """The server's answer. With no `message`, it is the greeting that holds its metadata."""
        end = monotonic() + self.deadline
        if self._latest is None or wait([self._latest], self.deadline).done:  # else it is still busy with the last
            self._latest = self._pool.submit(self._exchange, message)
            if wait([self._latest], max(end - monotonic(), 0.0)).done:
                return self._latest.result()
        raise PolicyFailed(f"the policy server did not answer within {self.deadline:g} s")

    def _exchange(self, message: bytes | None) -> bytes | str:
        try:
            if self._connection is None:
                self._connection = connect(
                    self.address,
                    additional_headers=self.headers,
                    compression=None,
                    proxy=None,
                    max_size=self.max_size,
                    ping_interval=None,  # openpi's server answers no ping while its policy compiles
                    close_timeout=self.deadline,
                )
                if self._closed:
                    raise ConnectionAbortedError("the client has left")
                self._greeting = self._connection.recv()
            if message is None:
                return self._greeting
            self._connection.send(message)
            if isinstance(answer := self._connection.recv(), str):  # a traceback, after which the server hangs up
                self._hang_up()
            return answer
        except (OSError, WebSocketException) as error:
            self._hang_up()
            raise PolicyFailed(f"the policy server failed: {error!s:.200}") from error

    def _hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(OSError):
                connection.close()

    def close(self) -> None:
        """End the connection, and any wait for an answer."""
        self._closed = True
        self._hang_up()
        self._pool.shutdown(wait=False)
