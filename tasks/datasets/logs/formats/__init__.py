"""One reader for each format of log. Each turns records into pieces of conversations."""
