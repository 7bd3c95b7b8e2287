"""Each module here is a group: its docstring is the title, and `ROWS` says what to measure."""
