"""The scrape-off-layer equations and their discretisation."""
