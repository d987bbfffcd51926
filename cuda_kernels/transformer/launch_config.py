"""How the threads of the transformer's two kernels share out a row."""

import math
from typing import NamedTuple

from cuda_kernels.runtime.kernels import blocks


class LaunchConfig(NamedTuple):
    """How a pass is launched. It changes the speed, and no more of the result than the order of float sums."""

    lanes: int
    """Threads side by side on one row."""
    depth: int
    """Rows whose loads are in flight in each thread: 4 or 8."""
    words: int = 4
    """The most 32-bit words in one load."""
    threads: int = 128
    share: int = 4
    """Backward only: a group of lanes takes as many entries as this many positions have on average."""
    spans: int = 1
    """Forward only: the most loads that a thread makes from one row."""

    def constants(self, row_words: int) -> dict[str, int]:
        """The macros that both kernels take, for rows of `row_words` 32-bit words."""
        vector = math.gcd(row_words, self.words)
        vectors = row_words // vector
        lanes = min(self.lanes, 1 << (vectors - 1).bit_length())
        spans = max((spans for spans in range(2, self.spans + 1) if vectors % (spans * lanes) == 0), default=1)
        sizes = {"VECTOR": vector, "VECTORS": vectors, "LANES": lanes, "SPANS": spans}
        return sizes | {"DEPTH": self.depth, "THREADS": self.threads}

    def grid(self, row_words: int, groups: int) -> tuple[int, int]:
        """The blocks for so many groups of lanes, by the slices that cover a row."""
        sizes = self.constants(row_words)
        lanes = sizes["LANES"]
        return blocks(groups * lanes, self.threads), blocks(sizes["VECTORS"], lanes * sizes["SPANS"])
