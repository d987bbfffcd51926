"""Whether host and GPU memory stay flat over a run, with its validations, saves and exports.

    python -m benchmarks.memory DATA [--arch sf15.1] [--max-time 5m] [any other flag of `nnue train`]

Compares this process's peak in the run's last third with that in its middle third; the first third fills the loader's
pools and the allocators' caches. Exits with 1 if either kind of memory grew by more than 1% and 16 MiB. Linux only.
"""

import re
import sys
import tempfile
import threading
from pathlib import Path

import torch

from nnue.cli.main import main

MIB = 1 << 20
DEFAULTS = "--arch sf15.1 --max-time 5m --steps 100000000"
DEFAULTS += " --save-minutes 0.5 --validate-every 5000 --network-save-period 5"


def measure() -> dict[str, float]:
    """In MiB. All GPU buffers come from torch's allocator, and its count is blind to others who use the card."""
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    return {"host": peak / MIB, "GPU": (torch.cuda.memory_reserved() if torch.cuda.is_initialized() else 0) / MIB}


def run(arguments: list[str]) -> int:
    samples: list[dict[str, float]] = []
    finished = threading.Event()
    with tempfile.TemporaryDirectory() as folder:

        def watch() -> None:
            while not finished.wait(1):
                samples.append(measure())

        threading.Thread(target=watch, daemon=True).start()
        status = main(["train", *DEFAULTS.split(), "--out", folder, *arguments])
        finished.set()
    highest = max(sample["host"] for sample in (*samples, measure()))
    del samples[-5:]  # the last save and the export
    third = len(samples) // 3
    if status or not third:
        return status or 2
    for kind in ("host", "GPU"):
        first, middle, last = (max(sample[kind] for sample in samples[i * third : (i + 1) * third]) for i in range(3))
        grew = last - middle > max(middle / 100, 16)
        status |= grew
        print(f"{kind} memory, peak MiB by third: {first:.0f}, {middle:.0f}, {last:.0f}: {'GREW' if grew else 'flat'}")
    print(f"host memory, peak MiB with the last save and the export: {highest:.0f}")
    return status


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
