"""The Ensemble: the only route from a method to a model run."""

import atexit
import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.batches import Status
from neptune_uq.core.calls import CURRENT_CALL
from neptune_uq.core.display import Estimates, Progress
from neptune_uq.core.errors import StudyError, exit_status_of
from neptune_uq.core.fidelity import Fidelity, Group
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.keys import digest
from neptune_uq.core.meaning import column_order, translated
from neptune_uq.core.model import Axes, Fidelities, Model
from neptune_uq.core.samples import Rows, Samples, as_matrix
from neptune_uq.core.streams import EXPLICIT, RANDOM, Design, Stream
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.sampling.dispatcher import Dispatcher
from neptune_uq.sampling.executor import Executor
from neptune_uq.sampling.failures import too_many
from neptune_uq.sampling.in_process import InProcessExecutor
from neptune_uq.sampling.ledger import Ledger, Usage
from neptune_uq.sampling.reordering import ReorderedDesign, ReorderedRows
from neptune_uq.sampling.reuse import StoredRuns, stored_runs
from neptune_uq.sampling.store import Store
from neptune_uq.sampling.table import RunTable

# About 2.5 GiB on the master for one output.
MAX_ROWS = 200_000_000
# The fewest whose median is not the first, which also pays for imports and compilation.
TIMED_RUNS = 3
# Points that look for the edge of a region in which runs fail fall inside it half of the time.
MOST_FAILED_IF_EXTREME = 0.75


class Ensemble:
    """A model with its inputs and a seed. It hands back rows in index order, and runs each only once.

    By default it runs the model in this process and keeps nothing on disk. `neptune_uq.Ensemble` makes one with
    workers and an archive.
    """

    def __init__(
        self,
        model: Any,
        inputs: Inputs | None = None,
        *,
        seed: int = 0,
        executor: Executor | None = None,
        store: Store | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        self.model, self.inputs = model_and_inputs(model, inputs)
        self.seed, self.fidelities, self.axes = seed, self.model.fidelities, self.model.axes
        self._mark_unused()
        self.store, self.executor = store or Store(self.model, seed), executor or InProcessExecutor()
        self.recorder, self.offline = self.store.recorder, self.model.offline
        self._dispatcher = Dispatcher(self.store, self.executor, progress)
        self._ledgers = [Ledger()]
        # With no workers and no archive there is nothing to close, or to save when a signal comes.
        self._needs_closing = bool(self.recorder or self.executor.runs_unattended)
        if self._needs_closing:
            atexit.register(self.close)

    def __enter__(self) -> Self:
        if self._needs_closing:
            self._dispatcher.signals.install()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                self.run_revived()
        except BaseException as later:
            error = later
            raise
        finally:
            self.close(error)

    def close(self, error: BaseException | None = None) -> None:
        """End the model processes, and fold the journal into archive.h5."""
        if self._needs_closing:
            atexit.unregister(self.close)
            self._dispatcher.close(exit_status_of(error))

    def check_ranks(self, launch: bool = False) -> None:
        """Refuse fidelities that need more than this run has. With `launch`, try the launcher now, and not later."""
        if not self.offline:
            self._dispatcher.capacity.check(self.fidelities)
            if launch:
                self._dispatcher.capacity.prove_launches()

    def at_once(self, fidelity: Fidelity) -> int:
        """Return how many runs of a fidelity the workers hold. sampling/filling.py says how a method may use that."""
        return self._dispatcher.capacity.at_once(fidelity.size)

    def keep_step(self, name: str) -> None:
        """Record the rows that were asked for through this view, under a step's name."""
        ledger = self._ledgers[-1]
        self.store.note("step", name, {table.stream.key: ledger.ranges(table) for table in ledger.groups})

    def _mark_unused(self) -> None:
        """Note the inputs that every fidelity ignores. A surrogate's inputs keep the marks of the runs behind it."""
        if not isinstance(self.model.solver, Surrogate):
            each = [() if f.surrogate else self.model.ask("unused_inputs", **f.settings) or () for f in self.fidelities]
            self.inputs = self.inputs.with_unused(set.intersection(*map(set, each)))

    def using(
        self, *, fidelities: Fidelities | None = None, axes: Axes | None = None, inputs: Inputs | None = None
    ) -> "Ensemble":
        """Return a view with other fidelities or inputs. It shares the workers and the archive, and counts afresh."""
        view = copy.copy(self)
        view._ledgers = [*self._ledgers, Ledger()]
        if fidelities is not None or axes is not None:
            view.fidelities, view.axes = self.model.resolve(fidelities, axes), dict(axes or {})
        view.inputs = inputs or self.inputs
        view._mark_unused()
        names = {**view.inputs.uncertain, **view.inputs.fixed, **self.model.options}
        for fidelity in view.fidelities:
            if fidelity.surrogate is None:
                self.model.ask("check_names", names, view.inputs.uncertain, fidelity.settings)
        return view

    def run(self, counts: Mapping[Stream, int], forecast: Mapping[Stream, int] | None = None) -> dict[Stream, Rows]:
        """Return the first `counts[stream]` rows of each stream, as views that cost nothing to ask for again.

        `forecast` holds the totals that the method expects to want in the end. Idle workers run ahead on it, and the
        time left is worked out from it. It never changes an answer. If the method has a `budget`, nothing runs ahead.
        """
        if (total := sum(counts.values())) > MAX_ROWS:
            raise StudyError(f"{total:.3g} samples are needed, and the limit is {MAX_ROWS:.0e}. Loosen the tolerance.")
        call = CURRENT_CALL.get()
        run_ahead = self.model.look_ahead and not (call and call.arguments.get("budget"))
        with self._dispatcher.in_charge():
            tables = {stream: self._table(stream) for stream in counts}
            demand = {tables[stream]: int(count) for stream, count in counts.items()}
            ahead = {self._table(stream): int(min(n, MAX_ROWS)) for stream, n in (forecast or {}).items()}
            for table, count in (*demand.items(), *(ahead.items() if run_ahead else ())):
                table.wake(count)
                for ledger in self._ledgers:
                    ledger.horizons[table] = max(count, ledger.horizons.get(table, 0))
            self._fill(demand, ahead, run_ahead)
        for stream, table in tables.items():
            count = demand[table]
            failed = int(np.count_nonzero(table.status[:count] > Status.OK)) if table.failures else 0
            for ledger in self._ledgers:
                if count >= ledger.counts.get(table, 0):
                    ledger.counts[table], ledger.failed[table], ledger.groups[table] = count, failed, stream.fidelities
        self._check_failures(list(demand))
        return {stream: self._rows(stream, table, demand[table]) for stream, table in tables.items()}

    def sample(
        self, count: int, *, fidelity: Fidelity | None = None, design: Design = RANDOM, purpose: str = ""
    ) -> Samples:
        """Return the first `count` samples of one fidelity, by default the last."""
        stream = Stream((fidelity or self.fidelities[-1],), design, purpose=purpose)
        rows = self.run({stream: count})[stream]
        return Samples(self.inputs, rows.x, rows.members[0], self.model.outputs, rows.weights)

    def evaluate(self, x: Any, fidelity: Fidelity | None = None, *, extreme: bool = False) -> Samples:
        """Return the outputs at explicit points, which are keyed by value. Ask for many at once to fill the workers.

        `extreme` points were picked for being unlike the inputs, so that most may fail whatever `max_failed` says.
        """
        fidelity = fidelity or self.fidelities[-1]
        return self.evaluate_many({fidelity: x}, extreme=extreme)[fidelity]

    def evaluate_many(self, points: Mapping[Fidelity, Any], *, extreme: bool = False) -> dict[Fidelity, Samples]:
        """Return the outputs at explicit points for several fidelities, which run side by side."""
        xs = {fidelity: as_matrix(self.inputs, x) for fidelity, x in points.items()}
        if isinstance(self.model.solver, Surrogate):
            return {fidelity: self._predicted(self.model.solver, x) for fidelity, x in xs.items()}
        with self._dispatcher.in_charge():
            tables = {fidelity: self.store.table(Stream((fidelity,), EXPLICIT), self.inputs) for fidelity in xs}
            indices = {}
            for fidelity, table in tables.items():
                columns = column_order(table.stream.inputs, self.inputs)
                indices[table] = table.indices_of(xs[fidelity] if columns is None else xs[fidelity][:, columns])
                table.wake(indices[table])
            demand = {table: int(at.max(initial=-1)) + 1 for table, at in indices.items()}
            self._fill(demand, {})
        for fidelity, table in tables.items():
            at = indices[table]
            for ledger in self._ledgers:
                ledger.groups[table] = (fidelity,)
                new = set(at.tolist()) - ledger.points.setdefault(table, set())
                ledger.points[table] |= new
                ledger.failed[table] = ledger.failed.get(table, 0) + len(new & table.failures.keys())
        self._check_failures(list(demand), MOST_FAILED_IF_EXTREME * extreme)
        return {f: Samples(self.inputs, xs[f], t.outputs(indices[t])[0], self.model.outputs) for f, t in tables.items()}

    def key(self, stream: Stream) -> str:
        """Return the key under which a stream is, or would be, stored."""
        return self.store.bound(stream, self.inputs).key

    def stored(self, beyond: Iterable[Stream] = ()) -> list[StoredRuns]:
        """Return the runs that earlier steps, earlier studies and imports asked for, but for the streams `beyond`.

        Within a method the list is fixed when that call first starts, so a resumed run sees the same one. Samples in
        it that the machine failed are run again.

        >>> ensemble = uq.Ensemble(lambda x: {"y": x["a"] + x["b"]}, uq.Inputs(a=uq.Uniform(low=0, high=1), b=2.0))
        >>> _ = ensemble.sample(3)
        >>> (runs,) = ensemble.using(inputs=ensemble.inputs.replace(b=uq.Normal(mean=2, std=1))).stored()
        >>> runs.members[0].x[:, 1]
        array([2., 2., 2.])
        """
        with self._dispatcher.in_charge():
            own, counts, again = {self.key(stream) for stream in beyond}, {}, {}
            for key, count in self.store.pinned(self.inputs, self.fidelities).items():
                stream = self.store.streams[key]
                if key not in own and translated(np.zeros((1, stream.inputs.dimension)), stream.inputs, self.inputs):
                    counts[table := self.store.opened(stream)] = count
                    again[table] = np.setdiff1d(np.flatnonzero(table.held[:count]), list(table.outdated))
            self._run_again(again)
            for table, count in counts.items():
                self.store.settle(table, count)
        found = (stored_runs(table, count, self.model, self.inputs, self.fidelities) for table, count in counts.items())
        return [runs for runs in found if runs]

    def run_revived(self) -> None:
        """Run those samples of `redo` and `retry_failed` that no method has asked for."""
        with self._dispatcher.in_charge():
            self._run_again(self.store.revived())

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Return `function(item)` for each item, with idle workers' help. The results do not depend on who helps.

        The function must be pure, and be defined at the top of a module. Items and results must pickle.

        >>> uq.Ensemble(lambda x: {"y": 1.0}, uq.Inputs()).map(abs, [-1, 2])
        [1, 2]
        """
        return self._dispatcher.map(function, list(items))

    def cost(self, group: Group) -> float:
        """Return the cost of one sample of a group. Ask after the pilot: undeclared costs are timed from its rows."""
        declared = self.model.declared_cost(group)
        if declared is not None:
            return declared
        if self.fidelities == group and len(group) == 1 == len(self.model.fidelities):
            return 1.0
        if any(fidelity.cost is not None for fidelity in (*self.fidelities, *group)):
            bare = next(fidelity for fidelity in group if self.model.declared_cost((fidelity,)) is None)
            raise StudyError(f"{bare.label} has no cost, though others do. Give every fidelity a cost, or none.")
        return sum(self._timed_cost(fidelity) for fidelity in group)

    def seconds_of(self, fidelity: Fidelity) -> float:
        """Return how long a run of a fidelity has taken, or 0 if none has been timed."""
        tables = [table for table in self.store.tables.values() if fidelity in table.stream.fidelities]
        found = [t.seconds[: min(t.complete, 1000), t.stream.fidelities.index(fidelity)] for t in tables]
        seconds = np.concatenate([np.zeros(0), *found])
        # The median, because a process's first call also pays for imports and compilation.
        return float(np.median(seconds[seconds > 0])) if seconds.any() else 0.0

    def usage(self) -> Usage:
        """End look-ahead, and return what this view asked for, for `Result(**ensemble.usage())`."""
        self._dispatcher.rest()
        ledger = self._ledgers[-1]
        sizes = {table: ledger.size(table) for table in ledger.failed}
        return Usage(
            cost=float(sum(size * self.cost(ledger.groups[table]) for table, size in sizes.items() if size)),
            evaluations=sum(size * len(table.stream.fidelities) for table, size in sizes.items()) + ledger.predictions,
            failed=sum(ledger.failed.values()),
        )

    def asked(self) -> dict[RunTable, int]:
        """Return how many first rows of each design's stream have been asked for through this view."""
        return self._ledgers[-1].counts

    def spent(self) -> float:
        """Return the cost of all that was run for this view: what it asked for, look-ahead, and retries."""
        ledger, total = self._ledgers[-1], 0.0
        for table in {**ledger.groups, **ledger.horizons}:
            count = len(ledger.points.get(table, ())) + np.count_nonzero(table.status[: ledger.horizons.get(table, 0)])
            count += self._dispatcher.in_flight(table) + self.store.notes.get("retries", {}).get(table.stream.key, 0)
            group = ledger.groups.get(table, table.stream.fidelities)
            if table in ledger.groups and ledger.size(table):
                total += count * self.cost(group)
            else:
                total += count * (self.model.declared_cost(group) or sum(self.seconds_of(f) * f.cores for f in group))
        return float(total)

    def announce(self, estimates: Estimates, further: float | None = None) -> None:
        """Give the progress display the current estimates, and `check` the `further` cost of reaching the goal."""
        self._dispatcher.estimates = estimates
        for ledger in self._ledgers if further is not None else ():
            ledger.further = further

    @property
    def further(self) -> float | None:
        """The cost of the runs that a method last said it still lacked, through this view."""
        return self._ledgers[-1].further

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a generator for a method's own choices, keyed by the seed and `purpose`."""
        return np.random.default_rng(int(digest(self.seed, purpose), 16))

    def _table(self, stream: Stream) -> RunTable:
        table = self.store.table(stream, self.inputs)
        columns = column_order(self.inputs, table.stream.inputs) if hasattr(stream.design, "weights") else None
        table.design = stream.design if columns is None else ReorderedDesign(stream.design.key, stream.design, columns)
        return table

    def _fill(self, demand: Mapping[RunTable, int], forecast: Mapping[RunTable, int], run_ahead: bool = False) -> None:
        if CURRENT_CALL.get():
            self.store.pinned(self.inputs, self.fidelities)
        self.store.asked(demand, forecast)
        self._dispatcher.fill(demand, forecast, run_ahead)
        self.store.answered(demand)

    def _run_again(self, rows: Mapping[RunTable, IntArray]) -> None:
        """Run those of some stored rows that have no result, where this model and these workers still can."""
        demand = {}
        for table, at in rows.items():
            group = table.stream.fidelities
            if len(at := at[table.status[at] == Status.NOT_RUN]) and not any("surrogate" in f.settings for f in group):
                with suppress(StudyError):
                    group = tuple(map(self.model.fidelity, group))
                    self._dispatcher.capacity.check(() if self.offline else group)
                    table.wake(at)
                    demand[table] = int(at.max()) + 1
        if demand:
            self.store.asked(demand, {})
            self._dispatcher.fill(demand, {})

    def _rows(self, stream: Stream, table: RunTable, count: int) -> Rows:
        table.release()
        columns = column_order(self.inputs, table.stream.inputs)
        source = table if columns is None else ReorderedRows(table, columns)
        return Rows(stream, 0, table.outputs(slice(count)), table.status[:count] == Status.OK, source)

    def _predicted(self, surrogate: Surrogate, x: Array) -> Samples:
        for ledger in self._ledgers:
            ledger.predictions += len(x)
        if self.inputs == surrogate.inputs:
            return Samples(self.inputs, x, surrogate.predict(x), self.model.outputs)
        outputs = surrogate.solve(self.inputs.unpack(x) | self.inputs.fixed, len(x))
        return Samples(self.inputs, x, outputs, self.model.outputs)

    def _timed_cost(self, fidelity: Fidelity) -> float:
        if self.offline:
            # The grid of a step's `axes` has no costs of its own.
            if cost := next((listed.cost for listed in self.model.fidelities if listed == fidelity), None):
                return cost
            raise StudyError(f"runs made elsewhere cannot be timed, so list {fidelity.label} with a cost in [model].")

        def typical_seconds() -> float:
            if not self.seconds_of(fidelity):
                with self._dispatcher.in_charge():
                    (table := self._table(Stream((fidelity,)))).wake(TIMED_RUNS)
                    self.store.asked({}, {table: TIMED_RUNS})
                    self._dispatcher.fill({table: TIMED_RUNS}, {})
            return self.seconds_of(fidelity)

        return self.store.timed_cost(fidelity, typical_seconds)

    def _check_failures(self, tables: list[RunTable], at_least: float = 0.0) -> None:
        ledger = self._ledgers[-1]
        for group in {table.stream.fidelities: table.group for table in tables if table.failures}.values():
            asked = [table for table in group.tables if table in ledger.failed]
            failed, total = sum(ledger.failed[table] for table in asked), sum(map(ledger.size, asked))
            # By weight, fewer failures than that may be too many.
            allowed = 0 if any(table.weighted for table in asked) else self.model.max_failed
            if too_many(failed, total, max(allowed, at_least)):
                self.store.stop_for_failures({table: ledger.indices(table) for table in asked})


def model_and_inputs(model: Any, inputs: Inputs | None) -> tuple[Model, Inputs]:
    """Return a solver as a Model, and its own inputs under those given."""
    model = model if isinstance(model, Model) else Model(model)
    if model.inputs is not None:
        return model, model.inputs.replace(**inputs.entries) if inputs else model.inputs
    if inputs is None:
        raise StudyError("the model brings no inputs of its own, so the study must give them.")
    return model, inputs


def as_ensemble(source: Any, seed: int | None = None) -> Ensemble:
    """Return a view of an Ensemble that counts afresh, or an Ensemble around a surrogate. Each method starts here."""
    if isinstance(source, Ensemble):
        return source.using()
    if isinstance(source, Surrogate) or (isinstance(source, Model) and source.inputs is not None):
        return Ensemble(source, seed=seed or 0)
    raise StudyError(f"this method runs a model, so it needs an Ensemble or a surrogate, not {type(source).__name__}.")
