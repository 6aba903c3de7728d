"""Moments, polynomials, index sets and regression: mathematics that knows nothing of models."""
