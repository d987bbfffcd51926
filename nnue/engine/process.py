"""A child process that is spoken to in lines, and that cannot hang or outlive its owner.

python-chess's engine module is not used here: it has no way to send `eval`, and parses every `info` line, which costs
more than a shallow search does.
"""

import contextlib
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

from nnue.errors import NnueError

LONGEST_ANSWER = 16 << 20  # bytes
TAIL = 4096  # bytes of earlier output in which the last line of an answer may have begun


class EngineExited(NnueError):
    """The process ended before it answered. `output` is what it wrote since the question."""

    def __init__(self, message: str, output: str = "") -> None:  # unpickling passes the message alone
        super().__init__(message)
        self.output = output


class Process:
    """`program` is a path, or a name on PATH or in /usr/games, where Debian installs engines."""

    def __init__(self, program: str) -> None:
        self.program = program
        path = program if os.path.isfile(program) else shutil.which(program) or shutil.which(program, path="/usr/games")
        if not path:
            raise NnueError(f"{program}: no such engine; give the path of a UCI engine's program with --engine")
        try:
            # In a process group of its own, Ctrl-C does not reach it, and a wrapper script's children end with it.
            self._child = subprocess.Popen(
                [os.path.abspath(path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                process_group=None if sys.platform == "win32" else 0,
            )
        except OSError as error:
            raise NnueError(f"{program}: cannot be run as an engine: {error.strerror}") from None
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        self._deadline = math.inf
        self._killed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def ask(self, commands: str, last_line: re.Pattern[bytes], seconds: float) -> str:
        """Send `commands`, and return all output up to a match of `last_line`, which must come within `seconds`."""
        self._deadline = time.monotonic() + seconds
        with contextlib.suppress(OSError):  # if it has exited, its last words say more than the broken pipe
            self._input.write(os.fsencode(commands + "\n"))
        answer = bytearray()
        while len(answer) < LONGEST_ANSWER and (piece := self._output.read(1 << 16)):
            answer += piece
            if last_line.search(answer, max(len(answer) - len(piece) - TAIL, 0)):
                self._deadline = math.inf
                return answer.decode(errors="replace")

        late, command = time.monotonic() > self._deadline, commands.splitlines()[-1]
        if late or len(answer) >= LONGEST_ANSWER:
            self.kill()
            what = f"no answer to `{command}` in {seconds:g} s" if late else f"endless output after `{command}`"
            raise NnueError(f"{self.program}: {what}")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        output = answer.decode(errors="replace")
        raise EngineExited(f"{self.program}: {self._ending()} after `{command}`{_last_words(output)}", output)

    def kill(self) -> None:
        """End the process. Safe from any thread; a waiting `ask` then fails."""
        if self._killed.is_set():
            return
        self._killed.set()
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._child.kill()
            else:
                os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        """Let the process leave by itself, so that it removes any shared memory, and end it if it does not."""
        self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        self.kill()
        self._child.wait()
        self._output.close()

    def interrupt(self) -> None:
        """Ask the process to quit, and end it in a second if it is still being waited for. Safe from any thread."""
        with contextlib.suppress(OSError, ValueError):
            self._input.write(b"quit\n")
        self._deadline = min(self._deadline, time.monotonic() + 1)

    def _watch(self) -> None:
        while not self._killed.wait(0.2):
            if time.monotonic() > self._deadline:
                self.kill()

    def _ending(self) -> str:
        status = self._child.returncode
        if status is None:
            return "closed its output"
        return f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"


def _last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if "not loaded" in line] or lines
    return f", saying {telling[-1].removeprefix('info string ')[:300]!r}" if telling else ""
