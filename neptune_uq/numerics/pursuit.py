"""Matching pursuit for one output: screen every candidate cheaply, then choose exactly among the best few."""

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.numerics import stepwise
from neptune_uq.numerics.basis import Basis
from neptune_uq.numerics.candidates import Candidates
from neptune_uq.numerics.terms import fill_columns

# Each round weighs only the best-screened candidates exactly: this many, and this share of the terms so far.
SMALLEST_POOL = 16
POOL_SHARE = 0.6
# Screening does not know how much of a candidate the chosen terms already span, so it lets weaker ones through.
SCREENING_SHARE = 0.4
MOST_ROUNDS = 60
MOST_WIDENINGS = 12
FEWEST_NEIGHBOURS = 64
NEIGHBOURS_A_TERM = 4
DENSE_TERMS_A_ROW = 0.9
MOST_DENSE_TERMS = 300
# Widening goes on while it brings the residual's variance below this share of what it was.
WORTHWHILE = 0.8


class Screen:
    """Candidates tabulated at some rows. Several outputs on those rows can share one.

    `weights` average 1. Weighted least squares is the plain kind, on rows that are scaled by their square roots.
    """

    def __init__(
        self, basis: Basis, z: Array, weights: Array, candidates: Candidates, known: "Screen | None" = None
    ) -> None:
        self.basis, self.z, self.weights, self.candidates = basis, z, weights, candidates
        self.table = candidates.table(basis.recurrences, z)
        self.scales = np.zeros(self.table[:, 0].shape)
        self.scales.reshape(-1)[: len(z)] = np.sqrt(weights)
        self._single = self.table.astype(np.float32)
        start = len(known.candidates) if known else 0
        norms = np.zeros(len(candidates) - start)
        padded_weights = np.square(self.scales, dtype=np.float32)
        stepwise.correlate(np.square(self._single), candidates.factors[start:], padded_weights, norms)
        # A term that is small on these rows is not small elsewhere, so it counts at its true size.
        self._norms: Array = np.maximum(norms, len(z))
        if known:
            self._norms = np.concatenate([known._norms, self._norms])

    def gains(self, residual: Array) -> Array:
        """Return roughly how far each candidate alone would lower the residual's sum of squares."""
        sums = np.zeros(len(self._norms))
        stepwise.correlate(self._single, self.candidates.factors, (residual * self.scales).astype(np.float32), sums)
        return sums * sums / self._norms

    def widened(self, indices: IntArray) -> "Screen":
        """Return a screen with more candidates after these."""
        candidates = Candidates(np.concatenate([self.candidates.indices, indices]))
        return Screen(self.basis, self.z, self.weights, candidates, self)


class Pursuit:
    """A least-squares fit of y, of about unit size, on at most `most` terms that it adds and drops as it goes.

    A term whose coefficient is below `resolution` is never kept.
    """

    def __init__(self, screen: Screen, y: Array, most: int, resolution: float) -> None:
        self.screen, self.rows, self.most = screen, len(y), most
        self.negligible = self.rows * resolution**2
        blocks, _, length = screen.table.shape
        self._y = np.zeros((blocks, length))
        self._y.reshape(-1)[: self.rows] = y
        self._y *= screen.scales
        # Slot 0 holds the residual, and each chosen term has another.
        self._columns = np.empty((blocks, 8 * SMALLEST_POOL, length))
        self._columns[:, 1] = screen.scales
        self._slots: IntArray = np.ones(1, np.int64)
        self.chosen: IntArray = np.zeros(1, np.int64)
        self.coefficients, self.inverse = np.zeros(1), np.full((1, 1), 1 / self.rows)
        self.squares = stepwise.refine(self._columns, self._slots, self.inverse, self._y, self.coefficients)

    @property
    def noise(self) -> float:
        """The residual's variance."""
        return self.squares / max(self.rows - len(self.chosen), 1)

    def start_from(self, terms: IntArray) -> None:
        """Take in these candidates, the constant first, and keep those that earn their place."""
        if len(terms) > 1:
            self._choose_among(terms[1:], self.screen.candidates.hurdles(terms), forced=len(terms) - 1)

    def start_dense(self) -> None:
        """Start from every quadratic or every linear term, if the rows allow: many equal terms hide one another."""
        totals = self.screen.candidates.totals
        for degree in (2, 1):
            terms = (totals <= degree).nonzero()[0]
            if len(terms) <= min(self.most, DENSE_TERMS_A_ROW * self.rows, MOST_DENSE_TERMS):
                return self.start_from(terms)

    def settle(self) -> None:
        """Add and drop terms until no candidate is worth having."""
        for _ in range(MOST_ROUNDS):
            hurdles, count, before = self.screen.candidates.hurdles(self.chosen), len(self.chosen), self.squares
            merits = self.screen.gains(self._columns[:, 0]) / (hurdles * self.noise + self.negligible)
            merits[self.chosen] = 0
            pool = (merits > SCREENING_SHARE).nonzero()[0]
            if len(pool) > (size := SMALLEST_POOL + int(POOL_SHARE * count)):
                pool = np.sort(pool[merits[pool].argpartition(-size)[-size:]])
            self._choose_among(pool, hurdles)
            grown = len(self.chosen) > count + count // 32
            if not len(pool) or (not grown and self.squares > 0.9 * before):
                return

    def explore(self) -> None:
        """Settle, and go on adding the chosen terms' neighbours to the candidates while that helps."""
        self.settle()
        for _ in range(MOST_WIDENINGS):
            count, before = len(self.chosen), self.noise
            if count == 1 or self.squares < self.negligible:
                return
            wanted = FEWEST_NEIGHBOURS + NEIGHBOURS_A_TERM * count
            new = self.screen.candidates.neighbours(self.chosen, self.coefficients, self.screen.basis.highest, wanted)
            if not len(new):
                return
            self.screen = self.screen.widened(new)
            self.settle()
            if self.noise > WORTHWHILE * before:
                return

    def _choose_among(self, pool: IntArray, hurdles: Array, forced: int = 0) -> None:
        count, screen = len(self.chosen), self.screen
        free = self._free_slots(len(pool))
        fill_columns(screen.table, screen.scales, screen.candidates.factors, pool, free, self._columns)
        zero = self.chosen[:1]
        slots, terms = np.concatenate((zero, self._slots, free)), np.concatenate((zero, self.chosen, pool))
        gram = stepwise.inner_products(self._columns, free, self._columns, slots, self._y.shape[1], count + 1)
        order = np.arange(len(slots))
        swept = stepwise.swept_matrix(gram, self.inverse, self.coefficients, self.squares, order)
        inside = order <= count
        stepwise.step_until_settled(swept, inside, gram, hurdles[terms], self.rows, self.most, self.negligible, forced)
        kept = inside.nonzero()[0][1:]
        self.inverse, self.coefficients = stepwise.chosen_part(swept, kept)
        self.chosen, self._slots = terms[kept], slots[kept]
        self.squares = stepwise.refine(self._columns, self._slots, self.inverse, self._y, self.coefficients)

    def _free_slots(self, count: int) -> IntArray:
        blocks, capacity, length = self._columns.shape
        if (needed := len(self._slots) + count + 1) > capacity:
            old, self._columns = self._columns, np.empty((blocks, 2 * needed, length))
            self._columns[:, :capacity] = old
        free = np.ones(self._columns.shape[1], bool)
        free[0] = free[self._slots] = False
        return free.nonzero()[0][:count]
