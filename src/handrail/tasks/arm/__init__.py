"""A seven-joint arm that reaches, picks and places among obstacles that only depth cameras see."""
