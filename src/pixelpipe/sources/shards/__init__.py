"""Archives by name or URL, and the samples in them."""
