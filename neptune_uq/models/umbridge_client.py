"""A model behind a UM-Bridge server."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from neptune_uq.core.batches import SampleFailure, Status
from neptune_uq.core.errors import StudyError, listing, unknown
from neptune_uq.core.outputs import Output


def umbridge_package() -> Any:
    try:
        import umbridge
    except ImportError:
        raise StudyError('UM-Bridge needs umbridge. In the project\'s folder, run: pip install ".[umbridge]"') from None
    return umbridge


class UMBridge:
    """A solver that asks a server. The `inputs`, in order, fill its input vectors; fidelity settings are its config.

    Each output takes one of its output vectors, or, if there is an output for every number, one number.
    """

    def __init__(
        self, url: str, input_names: list[str], outputs: Mapping[str, Output], name: str | None = None
    ) -> None:
        if not outputs:
            raise StudyError("name the server's outputs, in order, under [outputs], as in peak = {}.")
        self.url, self.input_names, self.outputs = url.rstrip("/"), input_names, dict(outputs)
        try:
            served = umbridge_package().supported_models(self.url)
        except (OSError, KeyError, RuntimeError) as error:
            raise StudyError(f"no UM-Bridge server answers at {url} ({type(error).__name__}). Start it.") from None
        if name is None and len(served) != 1:
            raise StudyError(f"{url} serves {listing(served)}. Say which with name.")
        self.name = name or served[0]
        if self.name not in served:
            raise unknown("model name", self.name, served)
        self._sizes: dict[str, list[int]] = {}

    @cached_property
    def _remote(self) -> Any:
        return umbridge_package().HTTPModel(self.url, self.name)

    def identity(self) -> dict[str, str]:
        # The address is left out, since a server moves from one allocation to the next.
        return {"the UM-Bridge model": self.name, "the order of its variables": str([*self.input_names, *self.outputs])}

    def describe(self) -> str:
        return f"{self.name} at {self.url}"

    def __call__(self, x: Mapping[str, Any], /, **settings: Any) -> dict[str, Any]:
        numbers = np.concatenate([np.ravel(np.asarray(x[name], float)) for name in self.input_names])
        try:
            if repr(settings) not in self._sizes:
                self._sizes[repr(settings)] = self._remote.get_input_sizes(settings)
            sizes = self._sizes[repr(settings)]
            if sum(sizes) != len(numbers):
                raise StudyError(f"{self.name} takes {sum(sizes)} numbers, and the inputs hold {len(numbers)}.")
            vectors = self._remote([part.tolist() for part in np.split(numbers, np.cumsum(sizes)[:-1])], settings)
        except ValueError as error:
            if isinstance(error, StudyError):
                raise
            raise SampleFailure("the server's model failed, and the server gave no answer") from None
        except OSError as error:
            raise SampleFailure(f"{self.url} did not answer", Status.NOT_LAUNCHED, str(error)) from None
        if len(vectors) != len(self.outputs):
            vectors = [[number] for vector in vectors for number in vector]
        if len(vectors) != len(self.outputs):
            raise StudyError(f"{self.name} returns {len(vectors)} numbers, and [outputs] names {len(self.outputs)}.")
        return {name: vector[0] if len(vector) == 1 else vector for name, vector in zip(self.outputs, vectors)}
