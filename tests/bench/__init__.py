"""omni beside its peers. docs/performance.md explains the method."""
