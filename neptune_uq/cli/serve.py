"""`neptune-uq serve`."""

from collections.abc import Sequence
from pathlib import Path

from neptune_uq.core.errors import StudyError, listing
from neptune_uq.models.umbridge_server import NAME, Served, listen
from neptune_uq.study.file import StudyFile
from neptune_uq.study.plan import load_study


def serve(path: Path | None, overrides: Sequence[str], port: int, host: str) -> None:
    study = load_study(StudyFile.read(path, overrides), with_steps=False)
    model, inputs = study.setting.model, study.setting.inputs
    if model is None:
        raise StudyError(f"{study.file.path} has no [model] to serve.")
    served = Served(model, inputs)
    outputs = served.outputs_at(inputs.median(), model.fidelities[0].settings)
    print(f'Serving "{NAME}" at http://{host}:{port}\n  input vector: {listing(inputs.columns)}')
    print(f"  output vectors: {listing(outputs)}", flush=True)
    try:
        listen(served, host, port)
    except (OSError, OverflowError) as error:
        raise StudyError(f"cannot listen on {host}:{port} ({error}). Choose another --port.") from None
