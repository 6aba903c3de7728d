"""The error for a table that cannot be read or written."""


class TableError(ValueError):
    """A user's mistake in a table. Its message names the file, the line, the cause and the remedy."""

    exit_status = 2
