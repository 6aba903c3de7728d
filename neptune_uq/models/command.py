"""An external code as a model: write its input in a folder of the sample's own, run it there, and read its output."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from neptune_uq.core.batches import SampleFailure, Status
from neptune_uq.core.errors import StudyError, listing, located, unknown
from neptune_uq.core.keys import digest
from neptune_uq.core.method import checked_arguments
from neptune_uq.core.outputs import OUTPUT_KEYS, Output, output_from
from neptune_uq.core.processes import environment_outside_mpi
from neptune_uq.models import dakota
from neptune_uq.models.identity import code_digest, file_digest, source_facets
from neptune_uq.models.input_files import EditedFile, read_text
from neptune_uq.models.input_formats import FormatName
from neptune_uq.models.launching import STEP_VARIABLES, default_launcher, failure_in, run_in
from neptune_uq.models.loading import Named
from neptune_uq.models.readers import Reader, Unreadable
from neptune_uq.models.templates import BUILT_IN_NAMES, Template

FINISHED = ".finished"
# An update to one of these does not make it another model.
INTERPRETERS = re.compile(r"(python|pypy|julia|perl|ruby)[\d.]*|(ba|da|z|k|t?c)?sh|env|Rscript|mpiexec|mpirun|srun")


class Command:
    """A solver that runs an external code. Paths are relative to `folder`, which for a study is that of its file.

    Args:
        command: The program and its arguments, run without a shell. Each may hold {{ placeholders }}, and stays one
            argument. One that starts with ./ or ../ is beside the study.
        templates: For each file to write in the sample's folder, its template.
        edit: For each existing input file, the keys to set, as in `{ "in.nml" = { "edge.power" = "{{ power }}" } }`.
        formats: The format of an edited file whose name does not tell it.
        copy: Files and folders to copy into the sample's folder.
        link: Files and folders to link to from there, which the code must not change.
        environment: Variables to set for the code. They may hold placeholders.
        keep: Which samples' folders to keep. An output that is added later is read from those kept, with no new run.
        launcher: What starts a fidelity with `ranks`, with {{ ranks }} and {{ hosts }}. By default srun inside an srun
            step, and otherwise mpiexec.
        protocol: Write Dakota's params.in, add it and results.out to the command, and read the outputs from there.
    """

    def __init__(
        self,
        command: Sequence[str],
        outputs: Mapping[str, Mapping[str, Any]],
        folder: str | os.PathLike[str] = ".",
        *,
        templates: Mapping[str, str] | None = None,
        edit: Mapping[str, Mapping[str, Any]] | None = None,
        formats: Mapping[str, FormatName] | None = None,
        copy: Sequence[str] = (),
        link: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        keep: Literal["all", "failed", "none"] = "all",
        launcher: Sequence[str] | None = None,
        protocol: Literal["dakota", "dakota-aprepro"] | None = None,
    ) -> None:
        if isinstance(command, str) or not command:
            raise StudyError('command must list the program and its arguments, as in ["./edge_code", "input.nml"].')
        if not outputs:
            raise StudyError('an external code needs [outputs], as in peak = { file = "out.csv", column = "q" }.')
        self.folder, self.keep, self.protocol = Path(folder).absolute(), keep, protocol
        self._sources: dict[str, Path] = {}
        self._copied = {Path(name).name: self._source("copy", name) for name in copy}
        self._linked = {Path(name).name: self._source("link", name) for name in link}
        self._files: dict[str, Template | EditedFile] = {}
        for name, source in (templates or {}).items():
            self._files[_inside(name)] = Template(read_text(self._source("templates", source)), source)
        for name, keys in (edit or {}).items():
            path = self._source("edit", name)
            with located(f"edit: {name}"):
                inner = path.name if name.startswith(("..", "/")) else name
                self._files[_inside(inner)] = EditedFile(path, keys, (formats or {}).get(name))
        if shared := [name for name in self._files if Path(name).parts[0] in self._linked]:
            raise StudyError(f"{shared[0]} would be written through a link, over the original. Use copy for it.")
        self._runnable = {
            name for name, source in (templates or {}).items() if os.access(self.folder / source, os.X_OK)
        }
        self._typed = [str(argument) for argument in command]
        self._arguments = [Template(self._placed(text, not k), "command") for k, text in enumerate(self._typed)]
        self._variables = {name: Template(text, f"environment.{name}") for name, text in (environment or {}).items()}
        self._launcher = None if launcher is None else [Template(text, "launcher") for text in launcher]
        self._functions: dict[str, Named] = {}
        self.outputs: dict[str, Output] = {}
        self._readers: dict[str, Reader] = {}
        for name, entry in outputs.items():
            with located(f"outputs.{name}"):
                self._declare(name, entry)

    def _source(self, key: str, name: str) -> Path:
        path = Path(os.path.normpath(self.folder / Path(name).expanduser()))
        if not os.access(path, os.R_OK) or (key in ("templates", "edit") and not path.is_file()):
            raise StudyError(f"{key}: there is no file {path} to read. Paths are relative to the study file.")
        self._sources[name] = path
        return path

    def _placed(self, text: str, is_program: bool) -> str:
        """Return an argument as the code, in its own folder, needs it."""
        name = os.path.normpath(text)
        if "{{" in text or name in self._files or Path(name).parts[:1] in [(n,) for n in self._copied | self._linked]:
            beside = text.startswith(("./", "../")) and "{{" in text
            return f"{self.folder}/{text}" if beside else f"./{name}" if is_program and "{{" not in text else text
        if is_program:
            found = str(self.folder / Path(text).expanduser()) if "/" in text else shutil.which(text)
            if found is None or not os.path.isfile(found):
                hint = f' For the one beside the study, write "./{text}".' if (self.folder / text).is_file() else ""
                raise StudyError(f'command: there is no program "{text}" {"here" if found else "on PATH"}.{hint}')
            if not os.access(found, os.X_OK):
                raise StudyError(f'command: "{text}" is not executable. Run: chmod +x {found}')
            if not INTERPRETERS.fullmatch(Path(found).name):
                self._sources[text] = Path(found)
            return os.path.abspath(found)
        if text.startswith(("./", "../")) and name != ".":
            return str(self._source("command", text))
        if Path(text).suffix in (".py", ".sh", ".jl") and not text.startswith("/") and (self.folder / text).is_file():
            raise StudyError(f'command: "{text}" is beside the study, not in the sample\'s folder. Write "./{text}".')
        if text.startswith("/") and os.path.isfile(text):
            self._sources[text] = Path(text)
        return text

    def _declare(self, name: str, entry: Mapping[str, Any]) -> None:
        self.outputs[name] = output_from(entry, also=Reader)
        where = {key: value for key, value in entry.items() if key not in OUTPUT_KEYS}
        if where or not self.protocol:
            reader = Reader(**checked_arguments(Reader, where))
            if reader.along is not None and reader.reduce is None and self.outputs[name].coordinates is None:
                raise StudyError("along needs the grid to interpolate to: coordinates = { low, high, count }.")
            if isinstance(reader.function, str):
                named = self._functions.setdefault(reader.function, Named(reader.function, self.folder))
                reader = replace(reader, function=named.value)
            self._readers[name] = reader

    @cached_property
    def _templates(self) -> list[Template]:
        in_files = [t for file in self._files.values() for t in getattr(file, "templates", [file])]
        return [*in_files, *self._arguments, *self._variables.values()]

    def check_names(self, inputs: Iterable[str], uncertain: Iterable[str], settings: Iterable[str]) -> None:
        """Refuse a placeholder that names nothing, and an input or a setting that would never reach the code."""
        known = [*inputs, *settings, "ranks"]
        for template in self._templates:
            for name in sorted(template.names - {*known, *BUILT_IN_NAMES}):
                raise StudyError(f"{template.place}: {unknown('placeholder', name, known)}")
        used = set().union(*(template.names for template in self._templates))
        if not self.protocol and (unused := [name for name in (*uncertain, *settings) if name not in used]):
            raise StudyError(
                f"{listing(unused)} would never reach the code. Write {{{{ {unused[0]} }}}} in a template, an edited "
                "key or the command, or remove it from the study."
            )

    def identity(self) -> dict[str, str]:
        facets = {f"the file {name}": file_digest(path) for name, path in self._sources.items()}
        edits = {name: getattr(file, "keys", None) for name, file in self._files.items()}
        variables = {name: template.text for name, template in self._variables.items()}
        facets["the command"] = digest(self._typed, edits, variables, self.protocol)
        code = {id(n.value): n.file and source_facets(n.file.path, n.file.text) for n in self._functions.values()}
        for name, output in self.outputs.items():
            reader = self._readers.get(name)
            function = reader and reader.function and (code.get(id(reader.function)) or code_digest(reader.function))
            keys = {key: v for key, v in vars(reader).items() if v is not None and key != "function"} if reader else {}
            facets[f"outputs.{name}"] = digest(keys, function, reader and reader.along and output.coordinates)
        return facets

    def describe(self) -> str:
        return " ".join(self._typed)

    def __call__(self, x: Mapping[str, Any], /, *, workdir: Path, hosts: Sequence[str], **settings: Any) -> Any:
        values = {"ranks": len(hosts), **x, **settings}
        files = {name: file.render(values) for name, file in self._files.items()}
        arguments = [argument.render(values) for argument in self._arguments]
        variables = {name: template.render(values) for name, template in self._variables.items()}
        if self.protocol:
            number = int(workdir.name.partition("-")[0]) % 2**31 + 1
            text = dakota.parameters_text({**x, **settings}, self._from_driver, number, self.protocol != "dakota")
            files[dakota.PARAMETERS], arguments = text, [*arguments, dakota.PARAMETERS, dakota.RESULTS]
        stamp = hashlib.sha256(repr((files, arguments[1:], variables)).replace(str(self.folder), "").encode()).digest()
        if workdir.exists():
            if self._finished(workdir) == stamp:
                return self._reread(workdir)
            shutil.rmtree(workdir)
        try:
            self._fill(workdir, files)
            before = self._written_at(workdir)
            run_in(workdir, self._launch(hosts) + arguments, self._environment | variables)
            for name, moment in self._written_at(workdir).items():
                if before.get(name) == moment:
                    raise failure_in(workdir, f"{name} was there before the code ran, and the code did not write it")
            outputs = self._read(workdir)
        except SampleFailure:
            if self.keep == "none":
                shutil.rmtree(workdir, ignore_errors=True)
            raise
        # The folder of an answer that will be refused is kept as a failure's is, and is not read again.
        sound = all(self.outputs[name].accepts(value) for name, value in outputs.items())
        if self.keep == "none" or (self.keep == "failed" and sound):
            shutil.rmtree(workdir, ignore_errors=True)
        elif sound:
            (workdir / FINISHED).write_bytes(stamp)
        return outputs

    @cached_property
    def _from_driver(self) -> list[str]:
        return [name for name in self.outputs if name not in self._readers]

    @cached_property
    def _environment(self) -> dict[str, str]:
        return {name: text for name, text in environment_outside_mpi().items() if not name.startswith(STEP_VARIABLES)}

    def _finished(self, workdir: Path) -> bytes | None:
        with suppress(OSError):
            return (workdir / FINISHED).read_bytes()
        return None

    def _fill(self, workdir: Path, files: Mapping[str, str]) -> None:
        try:
            workdir.mkdir(parents=True)
            for name, source in self._copied.items():
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, workdir / name)
            for name, source in self._linked.items():
                (workdir / name).symlink_to(source)
            for name, text in files.items():
                if "/" in name:
                    (workdir / name).parent.mkdir(parents=True, exist_ok=True)
                (workdir / name).write_bytes(text.encode(errors="surrogateescape"))
                if name in self._runnable:
                    (workdir / name).chmod(0o755)
        except OSError as error:
            raise SampleFailure(f"its folder could not be filled: {error}", Status.NOT_LAUNCHED) from None

    def _written_at(self, workdir: Path) -> dict[str, int]:
        """Return when each output's file was last written, if it is one that may have been brought in."""
        names = {reader.file for reader in self._readers.values() if reader.file}
        brought = [name for name in names if Path(name).parts[0] in self._copied | self._linked]
        return {name: (workdir / name).stat().st_mtime_ns for name in brought if (workdir / name).exists()}

    def _launch(self, hosts: Sequence[str]) -> list[str]:
        if self._launcher is None or len(hosts) == 1:
            launches_itself = any("ranks" in template.names for template in self._arguments)
            return default_launcher(hosts) if len(hosts) > 1 and not launches_itself else []
        return [part.render({"ranks": len(hosts), "hosts": ",".join(hosts)}) for part in self._launcher]

    def _read(self, workdir: Path) -> dict[str, Any]:
        outputs: dict[str, Any] = {}
        what = dakota.RESULTS
        try:
            if self._from_driver:
                outputs |= dakota.results_in(workdir, self._from_driver)
            for name, reader in self._readers.items():
                what = f'output "{name}"' + (f" in {reader.file}" if reader.file else "")
                outputs[name] = reader.read(workdir, self.outputs[name].coordinates)
        except Unreadable as error:
            raise failure_in(workdir, f"{what} could not be read: {error}") from None
        return outputs

    def _reread(self, workdir: Path) -> dict[str, Any]:
        """A finished run is not made a failure by a mistake in how a new output is read."""
        try:
            return self._read(workdir)
        except SampleFailure as failure:
            raise StudyError(f"in the finished run {workdir}, {failure}. Correct it under [outputs].") from None


def _inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise StudyError(f'"{name}" would be written outside the sample\'s folder, where samples would share it.')
    return os.path.normpath(name)
