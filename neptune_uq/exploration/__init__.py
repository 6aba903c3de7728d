"""Methods that run the model over a design or along a path, and report what it gave."""
