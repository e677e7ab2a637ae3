"""Runs the requests of many streams together: common tokens once, and the rest in shared passes."""
