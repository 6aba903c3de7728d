"""Cheap fits of a model, each with its held-out error."""
