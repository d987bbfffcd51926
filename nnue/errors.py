"""The one exception that stands for a user's mistake rather than a bug."""


class NnueError(Exception):
    """A bad file, setting or environment. The message names it and the cause; commands print it and exit with 2."""
