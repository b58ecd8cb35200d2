"""Simulated tasks. Each loads its simulator only when it runs, and is named in `handrail.registry`."""
