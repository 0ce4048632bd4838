"""Samples that are the rows of a table in memory, and what Arrow's columns mean there and in Parquet files."""
