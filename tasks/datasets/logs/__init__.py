"""Reads users' own chat logs into histories, as docs/reference/log-formats.md describes."""

from memhorizon.tasks.datasets.logs.histories import LogHistory
from memhorizon.tasks.datasets.logs.read import Logs, read_logs

__all__ = ["LogHistory", "Logs", "read_logs"]
