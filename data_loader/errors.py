"""The one exception that stands for unusable data or data settings."""


class DataError(Exception):
    """The message names the file, the offset or line where there is one, and the cause."""


def quoted(text: str) -> str:
    """A piece of a user's file, fit for a message."""
    return repr(text if len(text) <= 100 else text[:100] + "...")
