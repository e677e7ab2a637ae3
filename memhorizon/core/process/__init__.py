"""How the jobs in one process take turns, and show that they make progress."""
