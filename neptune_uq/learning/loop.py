"""The loop: fit, answer, run the true model where the answer is least sure, and stop when that no longer moves it."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.calls import CURRENT_CALL
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.core.keys import digest
from neptune_uq.designs import design_named
from neptune_uq.learning.emulator import Values, emulate
from neptune_uq.learning.question import Finding, Fits, Learning, Question
from neptune_uq.learning.rounds import FEWEST_IN_A_ROUND, first_size, round_size
from neptune_uq.learning.start import Start
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.surrogates.kriging import least_sure

# Runs that are drawn from a fit's own answer confirm its mistakes, so this share of each round explores.
EXPLORING_SHARE = 0.25
CANDIDATES_A_POINT, FEWEST_CANDIDATES = 4, 400
# The loop gives up after this many points and rounds, or earlier if doubling the points has not halved its doubt.
MOST_POINTS, FEWEST_ROUNDS, POINTS_TO_JUDGE = 500, 4, 200
# A fit of more points than this takes minutes.
MOST_FITTED = 2048
# A cheaper fidelity is run at the last one's points, and at this many times as many more.
MORE_IF_CHEAPER = 2
# A correction is a mean, whose interval needs some tens of runs. Trying often would let one pass by luck.
FEWEST_CORRECTING, MOST_CORRECTIONS = 32, 2
# Direct sampling trusts no fit at all, and so is preferred unless a correction takes this many times fewer runs.
SAVING = 4


@dataclass
class LearningLoop:
    """One fidelity's rounds. `x` holds the stored points and then the new ones, of which some were `chosen`."""

    question: Question
    view: Ensemble
    fidelity: Fidelity
    start: Start
    batch: int | None
    checks: int = 0

    def __post_init__(self) -> None:
        self.x, self.values, self.chosen = self.start.x, self.start.values, np.zeros(len(self.start.x), bool)
        self.trends: Mapping[str, Values] = {}
        self.fits: Fits = {}
        self.finding: Finding | None = None
        self.guide: LearningLoop | None = None
        self.rounds = self.explored = self.corrections = 0
        self.agrees = False

    @property
    def points(self) -> int:
        return len(self.x) - len(self.start.x)

    @property
    def runs(self) -> int:
        return self.points * self.question.runs_a_point

    def record(self) -> Learning:
        stored, cheaper = len(self.start.x) + self.start.in_trend, self.guide.runs if self.guide else 0
        counts = {"runs": self.runs, "rounds": self.rounds, "stored": stored, "cheaper": cheaper}
        return Learning(**counts, batch=self.batch, agrees=self.agrees)

    def guided_by(self, guide: "LearningLoop") -> None:
        """Take a cheaper fidelity's fits as the trends, and its answer as the place to begin."""
        self.guide, self.finding = guide, guide.finding

    def run(self, most_runs: float, persists: bool = False) -> None:
        """Go on until the answer is sure, the runs are spent, or, unless it `persists`, there is little hope."""
        question, doubts = self.question, dict[int, float]()
        most = int(min(most_runs / question.runs_a_point, MOST_FITTED))
        first = first_size(question.inputs)
        if self.finding:
            self._add(*self._next(min(self._size(first // 3), most // 2)))
        elif len(self.x) < first:
            count = min(self._size(first - len(self.x)), most // 2)
            self._add(self._exploring(count), self.x[:0])
        while True:
            # A first answer has nothing to be confirmed by, and a cheaper fidelity's is no test of it.
            self._assess(self.finding if doubts else None)
            assert self.finding is not None
            doubt = doubts[self.points] = self.finding.doubt
            self.agrees = len(doubts) > 1 and doubt <= 1 and not self.finding.unexplored and self.runs >= self.checks
            hopeless = self.rounds >= FEWEST_ROUNDS and self.runs >= self.checks and _hopeless(doubts)
            if self.agrees or self.points >= most:
                return
            if count := self._correcting(doubts, hopeless, most - self.points):
                self._correct(count)
                if self.agrees:
                    return
            elif hopeless and not persists:
                return
            else:
                self._add(*self._next(min(self._size(self.finding.unexplored), most - self.points)))

    def _correcting(self, doubts: Mapping[int, float], hopeless: bool, room: int) -> int:
        """Return how many runs are to correct the answer, or 0 while improving the fits is likely to take fewer."""
        assert self.finding is not None
        if self.finding.unexplored or len(doubts) < 2 or self.corrections == MOST_CORRECTIONS or not self._is_last:
            return 0
        *_, before, now = doubts.values()
        # If the doubt falls as it last did, one more round will do.
        worth = self.question.direct_runs / SAVING if hopeless else 0 if now * now <= before else 2 * self._size()
        needed = max(self.finding.correcting, FEWEST_CORRECTING, self.checks - self.runs)
        return min(self._size(math.ceil(needed)), room) if needed <= min(worth, room) else 0

    def _correct(self, count: int) -> None:
        def run(x: Array) -> tuple[Array, Mapping[str, Array]]:
            x = self._as_before(x, 0)[0]
            self._run(_new(x, self.x), 0)
            return x, self._values(x)

        assert self.finding is not None
        found = self.question.corrected(self.finding, run, count, self.view.rng(f"correction {len(self.x)}"))
        self.corrections += 1
        if found.doubt <= 1:
            self.finding, self.agrees = found, True

    @property
    def _is_last(self) -> bool:
        return self.fidelity == self.view.fidelities[-1]

    def _size(self, least: int = 0) -> int:
        """Stored runs were seldom made where they are needed, and so count for less."""
        done = self.points + len(self.start.x) // 4
        return round_size(self.view, done, self.batch, self.question.runs_a_point, least)

    def _assess(self, last: Finding | None) -> None:
        self._refit()
        count = max(CANDIDATES_A_POINT * self._size(), FEWEST_CANDIDATES)
        self.finding = self.question.assess(self.fits, self.x, last, count, self.view.rng(f"round {len(self.x)}"))

    def _refit(self) -> None:
        # The fits are judged by the later half of the chosen runs, which lie where the answer is decided.
        focus = self.chosen & (np.cumsum(self.chosen[::-1])[::-1] <= max(self.chosen.sum() // 2, 2 * FEWEST_IN_A_ROUND))
        # The values that matter to a cheaper fidelity are not quite those that matter to the last.
        targets = self.question.targets(self.values) if self._is_last else {}
        self.fits = {
            name: emulate(
                self.question.inputs, self.x, y, focus, targets.get(name), self.trends.get(name), self.fits.get(name)
            )
            for name, y in self.values.items()
        }
        # A trend that did not help once the runs had closed in never will.
        self.trends = {name: f for name, f in self.trends.items() if self.fits[name].trend or self.rounds < 2}

    def _next(self, count: int) -> tuple[Array, Array]:
        """Return the exploring points and the chosen ones of a round."""
        assert self.finding is not None
        wanted = count - math.ceil(EXPLORING_SHARE * count)
        pool = _new(self.finding.candidates, self.x)
        chosen = _least_sure(self.fits or (self.guide or self).fits, pool, wanted)
        chosen = chosen[: max(count - self.finding.unexplored, count // 4)]
        exploring = self._exploring(count - len(chosen))
        return (_new(exploring, np.vstack([self.x, chosen])) if len(chosen) else exploring), chosen

    def _exploring(self, count: int) -> Array:
        # Keyed by the stored runs too, or a step would repeat the points of an earlier one that it starts from.
        entropy = int(self.view.rng(f"exploring {self.fidelity.key} {len(self.start.x)}").integers(2**63))
        u = design_named("sobol").points(entropy, self.explored, self.explored + count, self.question.inputs.dimension)
        self.explored += count
        return self.question.exploring(u, self.finding)

    def _add(self, exploring: Array, chosen: Array) -> None:
        self._run(*self._as_before(np.vstack([exploring, chosen]), len(exploring)))

    def _values(self, x: Array) -> dict[str, Array]:
        return self.question.values(partial(self.view.evaluate, fidelity=self.fidelity, extreme=True), x)

    def _run(self, x: Array, explored: int) -> None:
        found = self._values(x)
        self.values = {name: np.vstack([self.values.get(name, y[:0]), y]) for name, y in found.items()}
        self.x, self.rounds = np.vstack([self.x, x]), self.rounds + 1
        self.chosen = np.r_[self.chosen, np.arange(len(x)) >= explored]
        if self.guide:
            # The cheaper fidelity is run at the same points, and at more of the candidates.
            assert self.finding is not None
            pool = _new(self.finding.candidates, np.vstack([self.guide.x, x]))
            more = _least_sure(self.guide.fits, pool, min(MORE_IF_CHEAPER * len(x), MOST_POINTS - len(self.guide.x)))
            self.guide._add(x[:explored], np.vstack([x[explored:], more]))
            self.guide._refit()
            self.trends = {name: replace(fit, failed=fit.failed & False) for name, fit in self.guide.fits.items()}

    def _as_before(self, x: Array, explored: int) -> tuple[Array, int]:
        """Return the round as it was first chosen. Round-off on another machine would lead a resumed step elsewhere."""
        call, view = CURRENT_CALL.get(), self.view
        if call is None or view.recorder is None:
            return x, explored
        key = digest(call.key, view.seed, view.inputs.key, self.fidelity.key, zlib.crc32(self.x.tobytes()))
        if kept := view.store.notes.get("round", {}).get(key):
            return np.array(kept["x"]), kept["explored"]
        view.store.note("round", key, {"x": x.tolist(), "explored": explored})
        return x, explored


def _least_sure(fits: Fits, pool: Array, count: int) -> Array:
    return pool[least_sure([fit.covariance(pool) for fit in fits.values()], max(count, 0))] if len(pool) else pool


def _new(points: Array, known: Array) -> Array:
    every, firsts = np.unique(np.vstack([known, points]), axis=0, return_index=True)
    return every[firsts >= len(known)]


def _hopeless(doubts: Mapping[int, float]) -> bool:
    """Whether to give up, from the doubt after each number of points."""
    points = max(doubts)
    earlier = min((doubt for count, doubt in doubts.items() if 2 * count <= points), default=math.inf)
    lately = min(doubt for count, doubt in doubts.items() if 2 * count > points)
    return points >= MOST_POINTS or (points >= POINTS_TO_JUDGE and not lately < max(earlier / 2, 2))
