"""Speed, memory and error rates, each beside a peer or a promise. Run `python -m benchmarks`."""
