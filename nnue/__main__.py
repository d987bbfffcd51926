import sys

from nnue.cli.main import main

sys.exit(main())
