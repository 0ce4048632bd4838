"""Samples in flight, held as columns, and the batches that they become."""
