"""What a child process takes over from its parent."""

import os
import sys


def same_imports() -> dict[str, str]:
    """Returns the environment in which a child finds the plug-ins that this process does."""
    return {"PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path)}  # noqa: PTH100
