"""The `nnue` command: picks a subcommand, and turns users' mistakes into one message and exit status 2."""

import importlib
import importlib.metadata
import io
import os
import sys
from collections.abc import Sequence

from data_loader.errors import DataError
from data_loader.host import is_out_of_host_memory
from nnue.errors import NnueError

# Each is the module of the same name, with `main(arguments) -> int`.
COMMANDS = {
    "train": "Train a net",
    "export": "Write a checkpoint or a net as a net file",
    "eval": "Evaluate positions with a net, in the engine's integers",
    "inspect": "Show a net's architecture, engines and weight ranges",
    "verify": "Compare a net's evaluations with a real engine's",
    "match": "Play two nets or engines against each other and report Elo",
    "score": "Compare nets by their loss on the same labelled positions",
    "plot": "Draw runs, a net or a data set",
    "bench": "Measure training speed",
    "check-kernels": "Compare the back ends here with the dense reference",
    "data stats": "Describe a data set and what each filter keeps",
    "data convert": "Convert, merge, filter or shuffle data files",
    "data generate": "Make training data by self-play, in a UCI engine or built in",
    "data relabel": "Rescore data with a net or a UCI engine",
}
NO_MEMORY = (
    "this computer ran out of memory. Close other programs, or ask for less where the command takes --l1, "
    "--batch-size, --loader-memory, --shuffle-memory or --num-workers"
)


def usage() -> str:
    rows = "".join(f"  {name:<15}{summary}\n" for name, summary in COMMANDS.items())
    return f"usage: nnue COMMAND [--help] ...\n\n{rows}"


def version() -> str:
    try:
        return f"nnue-lightning {importlib.metadata.version('nnue-lightning')}"
    except importlib.metadata.PackageNotFoundError:
        return "nnue-lightning, from a checkout that is not installed"


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # names need not be UTF-8, and a pipe on Windows takes few characters
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    length = 2 if words[:1] == ["data"] else 1
    command = " ".join(words[:length])
    if command == "--version":
        print(version())
        return 0
    if command not in COMMANDS:
        if command.removeprefix("data").strip() in ("", "help", "-h", "--help"):
            print(usage(), end="")
            return 0
        print(f"nnue: there is no command {command!r}\n\n{usage()}", end="", file=sys.stderr)
        return 2
    try:
        module = importlib.import_module("nnue.cli." + command.replace(" ", "_").replace("-", "_"))
        return int(module.main(words[length:]))
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (NnueError, DataError) as error:
        message = str(error)
    except (OSError, MemoryError, RuntimeError) as error:
        if is_out_of_host_memory(error):
            message = NO_MEMORY
        elif isinstance(error, OSError):
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        else:
            raise
    except KeyboardInterrupt:
        return 130
    print(f"nnue {command}: {message}", file=sys.stderr)
    return 2
