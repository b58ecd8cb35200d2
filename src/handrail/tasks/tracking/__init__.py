"""Robots that follow their commands badly, in ways that the filter is not told."""
