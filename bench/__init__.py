"""weft's benchmarks. To add some, put a module with a list `ROWS` in bench/groups."""
