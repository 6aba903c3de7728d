"""Study files: from TOML to objects, through the steps, to results.json."""
