"""Monte Carlo estimators over one or several fidelities, all on one loop."""
