"""Drives a dashboard in headless Chromium, as a reader would."""

import csv
from urllib.parse import urlencode

from memhorizon.backends import warehouse
from memhorizon.dashboards.page import Dashboard
from tests.stored import home_with

VIEWS = [  # as in the URL
    "overview",
    "stability",
    "access",
    "utility",
    "benchmarks",
    "cost",
    "budgets",
    "failures",
    "versus",
    "samples",
    "trends",
]


def publish(home, shown, mlflow=None):
    with warehouse.reading(home) as db:
        dashboard = Dashboard(db, home, shown, mlflow, "/#/experiments/7/runs")
    dashboard.publish()
    return dashboard


def opened(reader, folder, view="overview", **runs):
    """Opens the last of these runs."""
    home = home_with(folder, **runs)
    publish(home, list(runs)[-1])
    return reader.open(home.dashboard, view=view)


class Reader:
    def __init__(self, page):
        self.page, self.faults = page, []
        page.on("console", lambda note: note.type in ("error", "warning") and self.faults.append(note.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append("a script ran"), dialog.dismiss()))
        page.route(lambda url: not url.startswith(("file:", "data:", "blob:")), self._refuse)

    def _refuse(self, route):
        self.faults.append(f"asked for {route.request.url}")
        route.abort()

    def open(self, path, **state):
        self.page.goto("about:blank")  # or a page that differs only in its fragment is not loaded again
        self.page.goto(f"{path.as_uri()}#{urlencode(state)}")
        return self.settle()

    def settle(self):
        # The address changes at once, and the event that starts the drawing follows.
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        self.page.wait_for_selector("main[aria-busy=false]", state="attached")
        return self

    def text(self, selector="main"):
        return " ".join(self.page.locator(selector).first.inner_text().split())

    def click(self, selector):
        self.page.locator(selector).first.click()
        return self.settle()

    def back(self):
        self.page.go_back()
        return self.settle()

    def value(self, label):
        """What a control shows."""
        control = self.page.get_by_label(label, exact=True).first
        return control.evaluate("box => box.selectedOptions?.[0].text ?? box.value")

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).select_option(label=option)
        return self.settle()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)
        return self.settle()

    def table(self, name):
        """The cells of each row, by its first."""
        rows = self.page.locator(f'[data-name="{name}"] tbody tr').evaluate_all(
            "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.replace(/\\s+/g, ' ').trim()))"
        )
        return {first: rest for first, *rest in rows}

    def plot(self, title):
        return self.page.get_by_role("img", name=title, exact=True)

    def traces(self, title):
        traces = self.plot(title).evaluate("plot => plot.data.map(({name, x, y}) => ({name, x, y}))")
        return {trace["name"]: (trace["x"], trace["y"]) for trace in traces if trace["name"]}

    def point_at(self, title, x, y):
        plot = self.plot(title)
        plot.scroll_into_view_if_needed()
        place = """(plot, [x, y]) => {
            const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
            return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
        }"""
        self.page.mouse.move(*plot.evaluate(place, [x, y]))
        self.page.wait_for_selector(".hovertext")

    def click_point(self, title, x, y):
        self.point_at(title, x, y)
        self.page.mouse.down()
        self.page.mouse.up()
        return self.settle()

    def click_marker(self, title, system, index):
        """Clicks a system's point where it is drawn."""
        xs, ys = self.traces(title)[system]
        return self.click_point(title, xs[index], ys[index])

    def rows(self, name):
        """A table's CSV export."""
        with self.export(name, "CSV").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def export(self, name, form):
        with self.page.expect_download() as download:
            self.page.get_by_label(f"Export {name} as {form}", exact=True).click()
        return download.value.path()
