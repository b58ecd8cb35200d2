"""A serial port on which six Feetech STS3215 servos answer in their own protocol, and drive an arm in MuJoCo."""

import time

import numpy as np
from arms import JOINTS, TICKS

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 1, 2, 3, 0x82, 0x83
MODEL, LOWEST, HIGHEST, GOAL, PRESENT = 3, 9, 11, 42, 56
TICK = 2 * np.pi / 4095


class Port:
    """Stands for `serial.Serial`. The simulator keeps up with the `clock`.

    `on_goal` is called with the joints, in radians, of each command that the servos get.
    """

    def __init__(self, simulator, on_goal=lambda joints: None, clock=time.perf_counter):
        self.clock = clock
        self.simulator, self.on_goal, self.answer, self.opened = simulator, on_goal, bytearray(), None
        self.ranges = np.array([TICKS[name] for name in JOINTS])
        closed = simulator.model.joint("gripper").range[0]
        self.zeros = np.append(self.ranges[:5].mean(1), self.ranges[5, 0] - closed / TICK)
        self.registers = {number: bytearray(128) for number in range(1, 7)}
        for number, (low, high) in enumerate(self.ranges.tolist(), 1):
            for address, value in ((MODEL, 777), (LOWEST, low), (HIGHEST, high)):
                self.store(number, address, value)

    def store(self, number, address, value):
        self.registers[number][address : address + 2] = int(value).to_bytes(2, "little")

    @property
    def in_waiting(self):
        return len(self.answer)

    def read(self, length):
        taken, self.answer = self.answer[:length], self.answer[length:]
        return bytes(taken)

    def write(self, packet):
        number, instruction, body = packet[2], packet[4], list(packet[5:-1])
        assert list(packet[:2]) == [255, 255] and ~sum(packet[2:-1]) & 255 == packet[-1]
        self.catch_up()
        if instruction == SYNC_WRITE:
            assert body[:2] == [GOAL, 2]
            for number, low, high in np.reshape(body[2:], (-1, 3)).tolist():
                ticks = np.clip(low + 256 * high, *self.ranges[number - 1])
                self.simulator.data.ctrl[number - 1] = (ticks - self.zeros[number - 1]) * TICK
            self.on_goal(self.simulator.data.ctrl.copy())
        elif instruction == WRITE:
            assert body[0] != GOAL
            self.registers[number][body[0] : body[0] + len(body) - 1] = body[1:]
            self.reply(number, b"")
        else:
            for own in body[2:] if instruction == SYNC_READ else [number]:
                self.reply(own, b"" if instruction == PING else self.registers[own][body[0] : body[0] + body[1]])
        return len(packet)

    def catch_up(self):
        self.opened = self.clock() if self.opened is None else self.opened
        self.simulator.run_until(self.clock() - self.opened)
        for number, ticks in enumerate((self.simulator.joints / TICK + self.zeros).round().tolist(), 1):
            self.store(number, PRESENT, ticks)

    def reply(self, number, data):
        body = bytes([number, len(data) + 2, 0, *data])
        self.answer += b"\xff\xff" + body + bytes([~sum(body) & 255])

    def flush(self):
        """Nothing is buffered."""

    reset_input_buffer = close = flush
