"""The error for a table that cannot be read or written."""

from neptune_uq.core.errors import StudyError


class TableError(StudyError):
    """A user's mistake in a table. Its message names the file, the line, the cause and the remedy."""
