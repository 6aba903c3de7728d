"""`python -m neptune_uq.cli`, which is `neptune-uq`."""

import sys

from neptune_uq.cli import main

sys.exit(main())
