"""The built-in wordings of planted facts."""
