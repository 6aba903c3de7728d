"""What every layer shares: inputs, models, streams, samples, results and errors."""
