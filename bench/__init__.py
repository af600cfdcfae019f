"""Benchmarks that compare keel with other tools, its peers. `make bench` runs them, and
docs/performance.md has the method.
"""
