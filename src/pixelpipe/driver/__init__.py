"""The fused driver: it groups the rows of a chunk, and then opens, draws and executes each group."""
