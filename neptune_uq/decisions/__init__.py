"""Deciding under uncertainty: imprecise inputs, robust design and the value of information."""
