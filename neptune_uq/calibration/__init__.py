"""Inverse problems: what measurements say about the inputs and about the error of a model."""
