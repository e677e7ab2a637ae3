"""MLflow's own web app, with other defaults for the settings that its UI keeps in the browser.

The UI takes its mode from the address or from local storage, and otherwise opens on GenAI traces, whatever
the experiment's kind. The server has no option for this, nor for the width of a column.
"""

from pathlib import Path
from typing import Any

# These are MLflow 3.18's keys, which tests/web_ui checks in a browser.
# Whatever the user has chosen in the UI is stored under the same keys, and comes first.
_DEFAULTS = """<script>(() => {
  const defaults = {
    "mlflow.workflowType_v1": '"machine_learning"',
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
  };
  const getItem = Storage.prototype.getItem, name = "attributes.`Run Name`";
  Storage.prototype.getItem = function (key) {
    const stored = getItem.call(this, key);
    if (!/-ExperimentPage-.*-ReactComponentState$/.test(key)) return stored ?? defaults[key] ?? null;
    const table = JSON.parse(stored ?? "{}");
    if (table.columnOrder?.length) return stored;
    return JSON.stringify({ ...table, columnOrder: [name], columnWidths: { [name]: 640 } });
  };
})();</script>"""


def create_app() -> Any:
    """Returns the ASGI app for `mlflow server --app-name`."""
    from flask import request
    from mlflow.server import app
    from mlflow.server.fastapi_app import create_fastapi_app

    page = Path(app.static_folder or "", "index.html").read_text(encoding="utf-8")
    page = page.replace("</head>", f"{_DEFAULTS}</head>")
    app.before_request(lambda: page if request.path == "/" else None)
    return create_fastapi_app(app)
