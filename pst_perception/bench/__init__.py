"""Benchmarks. Each yields rows: a name, times in milliseconds, a peer's times if it has one, and a note."""
