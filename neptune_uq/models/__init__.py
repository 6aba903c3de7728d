"""Ways to name a model: Python code, an external command, or a UM-Bridge server."""
