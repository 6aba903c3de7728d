"""Monte Carlo estimators of every kind, which differ only in their groups, weights and allocation."""
