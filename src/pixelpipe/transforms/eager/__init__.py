"""Running a transform on one sample, at once. All of it scripts."""
