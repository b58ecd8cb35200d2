"""Every violation in a recording, where the checker gives only the worst."""
