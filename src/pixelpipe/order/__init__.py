"""Pure arithmetic: permutations, rank slices and seeds."""
