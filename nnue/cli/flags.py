"""Flags from dataclasses, the same way in every command."""

from collections.abc import Sequence
from typing import TypeVar

import tyro

Settings = TypeVar("Settings")


def parse(settings: type[Settings], command: str, arguments: Sequence[str]) -> Settings:
    """Fill `settings` from the command line. The fields of nested dataclasses become flags with no prefix."""
    return tyro.cli(settings, prog=f"nnue {command}", args=list(arguments), config=(tyro.conf.OmitArgPrefixes,))
