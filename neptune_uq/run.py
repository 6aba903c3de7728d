"""`python -m neptune_uq.run [STUDY]`, which is `neptune-uq run`."""

import sys

from neptune_uq.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
