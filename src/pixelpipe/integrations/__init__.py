"""Everything that depends on another library's internals, in a file for each library."""
