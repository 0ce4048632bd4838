"""Images in a directory or an archive."""
