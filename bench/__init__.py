"""keel beside its peers. docs/performance.md has the method; `make bench` runs it."""
