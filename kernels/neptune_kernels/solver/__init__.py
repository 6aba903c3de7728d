"""Newton's method, its linear solvers, and the fixed path from grid to grid."""
