"""`neptune-uq init`."""

import shlex
from pathlib import Path

from neptune_uq.core.errors import listing as joined
from neptune_uq.study.examples import FIRST_EXAMPLE, copy_example, examples, summary_of


def init(example: str | None, into: Path, listing: bool) -> None:
    if listing:
        width = max(map(len, examples()))
        for name, path in examples().items():
            print(f"{name:{width}}  {summary_of(path)}")
        return
    written = copy_example((example or FIRST_EXAMPLE).removesuffix(".toml"), into)
    study = shlex.quote(str(written[0]))
    print(f"Wrote {joined(written)}. Next:\n  neptune-uq check {study}\n  neptune-uq run {study}")
    if example is None:
        print("For other examples: neptune-uq init --list")
