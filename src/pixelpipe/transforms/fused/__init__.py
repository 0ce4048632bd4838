"""Recording a transform for a whole chunk, as programs for the native core."""
