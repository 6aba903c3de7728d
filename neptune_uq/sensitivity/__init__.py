"""Which inputs matter, and how much."""
