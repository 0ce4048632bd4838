"""Speed and memory, measured against other loaders in the same run. Start with `python -m benchmarks --help`."""
