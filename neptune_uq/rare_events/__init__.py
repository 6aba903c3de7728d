"""Small probabilities of failure."""
