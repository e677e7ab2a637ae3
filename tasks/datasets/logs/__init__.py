"""Reads users' own chat logs into histories, as docs/reference/log-formats.md describes."""

from memhorizon.tasks.datasets.logs.histories import LogHistory
from memhorizon.tasks.datasets.logs.read import Logs, is_log, read_logs

__all__ = ["LogHistory", "Logs", "is_log", "read_logs"]
