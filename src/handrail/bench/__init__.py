"""Benchmarks: each prints a table and can store it."""
