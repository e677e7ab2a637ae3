"""Plans `pick`: its suite, its rounds, and the command that serves a candidate."""
