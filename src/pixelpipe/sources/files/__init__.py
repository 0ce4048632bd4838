"""One way to list, find and read the files of a directory, a zip or a tar. Start with `location.locate`."""
