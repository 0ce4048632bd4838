"""What is done to a chunk after it is read: a file for each stage."""
