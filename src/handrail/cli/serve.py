"""`handrail serve`."""

import sys
from argparse import Namespace

from handrail.errors import require


def run(options: Namespace) -> None:
    """Serve until interrupted."""
    require("msgpack", "serve")
    require("websockets", "serve")
    from handrail.serving.proxy import Proxy
    from handrail.serving.session import UNMEASURED

    proxy = Proxy(options)
    if options.hand:
        print(f"handrail: for an arm with over six joints, no reply will say safe: {UNMEASURED}", file=sys.stderr)
    with proxy.listen() as server:
        print(f"guarding {proxy.address} at ws://{options.host}:{server.socket.getsockname()[1]}", flush=True)
        server.serve_forever()
