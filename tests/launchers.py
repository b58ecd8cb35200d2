"""Starts `handrail` in two processes of this machine."""

import os
import socket
import subprocess
import sys

TORCHRUN = "torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
ACCELERATE = (
    "accelerate.commands.launch --multi_gpu --num_processes=2 --main_process_ip=127.0.0.1 --main_process_port={port}"
)


def launch(launcher, *arguments):
    """What the command prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *launcher.format(port=port).split(), "-m", "handrail", *arguments]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(command, check=True, env=environment, stdout=subprocess.PIPE, text=True, timeout=300).stdout
