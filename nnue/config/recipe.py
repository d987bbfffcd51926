"""Recipes: TOML files with the flags' names as keys, and a `[[stages]]` table for each stage."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from data_loader.errors import DataError
from data_loader.io.paths import user_path
from nnue.architecture.settings import ArchitectureSettings
from nnue.checks import flag, shown
from nnue.config.settings import GROUP_OF, Options, Settings, texts_in, typed
from nnue.errors import NnueError
from nnue.toml_file import BACKSLASHES, parse_toml, read_toml

SHIPPED = Path(__file__).with_name("recipes")
ONE_TIME = ("recipe", "out", "resume", "resume_from_checkpoint", "max_time", "filters")
"""These belong to one command, not to the run, and are not stored with it. The filters are stored one by one."""

_PATHS = (
    *("data", "validation_datasets", "out", "init", "arch", "ls_remap_data"),
    *("opponent", "opponent_arch", "teacher", "teacher_arch"),
)
# Different ways to say one thing. Saying it in one way overrides what an earlier source said in another.
_RIVALS = (
    (("steps",), ("max_epochs",)),
    (("lambda_",), ("start_lambda", "end_lambda"), ("wdl", "end_wdl")),
    (("validation_datasets",), ("validation_share",)),
    (("ls_remap_data", "ls_remap_min"), ("ls_remap_table",)),
)


def read_recipe(name: str | Path) -> list[Options]:
    """Return the options of each stage of a recipe file or a shipped recipe."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = user_path(name)
    if not path.is_file():
        if name not in shipped:
            raise NnueError(f"{name}: no such recipe file; the shipped recipes are {', '.join(shipped)}")
        path = shipped[str(name)]
    try:
        return _stages(read_toml(path, "recipe"), name)
    except NnueError:
        if _describes_net(path):
            raise NnueError(f"{name}: it describes a net, and is no recipe; pass it to --arch") from None
        raise


def _describes_net(path: Path) -> bool:
    with suppress(NnueError):
        return bool(ArchitectureSettings(str(path.absolute())).build())
    return False


def parse_recipe(text: str, origin: str | Path) -> list[Options]:
    """Return the options of each stage of a recipe's text. Messages call it `origin`."""
    return _stages(parse_toml(text, origin, "recipe"), origin)


def _stages(table: dict[str, Any], origin: str | Path) -> list[Options]:
    stages = table.pop("stages", [{}])
    if not (isinstance(stages, list) and stages and all(isinstance(stage, dict) for stage in stages)):
        raise NnueError(f"{origin}: stages must be tables, each under the heading [[stages]]")
    if isinstance(table.get("stage"), list | dict):
        raise NnueError(f"{origin}: there is no table 'stage'; did you mean stages?")
    common = _checked(table, str(origin), refused=["recipe", "resume", "resume_from_checkpoint"], where="as a flag")
    whole_run = [name for name, group in GROUP_OF.items() if group in ("run", "architecture", "opponent")]
    return [
        _migrated(overlay(common, _checked(stage, f"{origin}, stage {number}", whole_run, "for the whole run")))
        for number, stage in enumerate(stages, 1)
    ]


def _migrated(options: Options) -> Options:
    """A run that was stored without `pair_lr_mult` keeps two older meanings: `threat_lr_mult` covers the pawn pairs
    too, and K32H3 with no `arch` varies sf19.

    Stored settings are known by spelling out the flags of both optimizers, which no one run can use.
    """
    if "pair_lr_mult" in options or not options.keys() >= {"adamw_eps", "pnm_momentum", "threat_lr_mult"}:
        return options
    varies_sf19 = "init" not in options and Settings.of(options).architecture.implies_sfnnv20
    return {"pair_lr_mult": options["threat_lr_mult"]} | ({"arch": "sf19"} if varies_sf19 else {}) | options


def _checked(table: Mapping[str, object], origin: str, refused: Sequence[str], where: str) -> Options:
    try:
        options = typed(table)
        Settings.of(options)
    except (NnueError, DataError) as error:
        raise NnueError(f"{origin}: {error}") from None
    for name in options.keys() & refused:
        raise NnueError(f"{origin}: {flag(name)[2:]} can only be set {where}")
    for path in (text for name in _PATHS for text in texts_in(options.get(name))):
        if re.search(r"[\x00-\x1f]", path) and not os.path.lexists(path):
            raise NnueError(f"{origin}: the path {shown(path)} holds a control character; {BACKSLASHES}")
    return options


def overlay(lower: Options, upper: Options) -> Options:
    """Return the options of `lower`, overridden by `upper`."""
    merged = dict(lower)
    if "arch" in lower and "arch" in upper and lower["arch"] != upper["arch"]:  # the sizes were meant for the old one
        merged = {name: value for name, value in lower.items() if GROUP_OF[name] != "architecture"}
    for ways in _RIVALS:
        if any(name in upper for way in ways for name in way):
            for name in (name for way in ways if not upper.keys() & way for name in way):
                merged.pop(name, None)
    return merged | upper


def recipe_text(stages: Sequence[Settings]) -> str:
    """Return a recipe that spells out every setting of these stages."""
    tables = [{name: value for name, value in stage.options().items() if name not in ONE_TIME} for stage in stages]
    differing = {name for name, value in tables[0].items() if any(table[name] != value for table in tables)}
    for names in (set().union(*ways) for ways in _RIVALS):  # a stage's key would override its rivals at the top
        differing |= names if names & differing else set()
    common = {name: value for name, value in tables[0].items() if name not in differing}
    text = "# The settings of this run. `nnue train --recipe` with this file runs it again.\n" + _lines(common)
    for table in tables if len(tables) > 1 else ():
        text += "\n[[stages]]\n" + _lines({name: value for name, value in table.items() if name not in common})
    return text


def _lines(options: Options) -> str:
    return tomli_w.dumps({
        flag(name)[2:]: str(value) if isinstance(value, Path) else value
        for name, value in options.items()
        if value is not None
    })  # fmt: skip
