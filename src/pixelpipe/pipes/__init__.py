"""Pipes: sources, stages, collation, and the planner that fuses stages."""
