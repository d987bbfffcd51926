"""The one exception that stands for unusable data or data settings."""


class DataError(Exception):
    """The message names the file, the offset or line where there is one, and the cause."""
