"""`handrail serve`: a proxy in openpi's websocket protocol, between a robot's client and its policy server."""
