"""`nnue train`, run from a checkout."""

import sys

from nnue.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
