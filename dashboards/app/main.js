// Draws the selector, the tabs and the view that the URL names.

const VIEWS = new Map([
  ["overview", ["Overview", overview]],
  ["stability", ["Stability", tracksView]],
  ["access", ["Access", tracksView]],
  ["utility", ["Utility", tracksView]],
  ["benchmarks", ["Benchmarks", tracksView]],
  ["training", ["Training", trainingView]],
  ["cost", ["Cost", costView]],
  ["budgets", ["Budgets", budgetsView]],
  ["failures", ["Failures", failuresView]],
  ["versus", ["Head to head", versusView]],
  ["samples", ["Samples", samplesView]],
  ["trends", ["Trends", trendsView]],
]);
const [selector, tabs, main] = ["#selector", "nav", "main"].map((name) => document.querySelector(name));
let liveRegions = [];
let shownPlace = null;
let work = Promise.resolve();
const waiting = new Set();

// Wraps a part of a view that is drawn again as a slider moves or the reader types.
function live(build) {
  const box = h("div.live", build());
  liveRegions.push([box, build]);
  return box;
}

// Queues a drawing. A drag asks for many, so one that is already waiting is not queued again.
function schedule(task) {
  if (waiting.has(task)) return;
  waiting.add(task);
  main.setAttribute("aria-busy", "true");
  work = work.then(async () => {
    await new Promise((resolve) => setTimeout(resolve));
    waiting.delete(task);
    try {
      await task();
      await drawFigures();
    } catch (error) {
      replaceContent(main, h("p.problems", { role: "alert" }, `This view cannot be drawn: ${error.message}`));
      console.error(error);
    }
    main.setAttribute("aria-busy", String(waiting.size > 0));
  });
}

function refresh() {
  for (const [box, build] of liveRegions) replaceContent(box, build());
  for (const tab of tabs.children) tab.href = viewUrl(tab.dataset.view);
}

async function render() {
  const focused = document.activeElement.id;
  const view = urlChoice("view", [...VIEWS.keys()]);
  const [title, build] = VIEWS.get(view);
  const tab = ([name, [text]]) => {
    const attributes = { href: viewUrl(name), id: `tab-${name}`, "data-view": name };
    return h("a", { ...attributes, "aria-current": name === view && "page" }, text);
  };
  replaceContent(tabs, [...VIEWS].map(tab));
  replaceContent(selector, runPicker());
  document.title = `${isRunning() ? "Partial · " : ""}${title} · ${chosenRun().run} · memhorizon`;
  liveRegions = [];
  const scope = await loadScope();
  shownScope = { model: scope.model, budget: scope.budget, variant: scope.variant };
  selector.append(...scopePickers(scope));
  if (!scope.curves.length && view !== "training") document.getElementById("tab-training").remove();
  uncharted = unchartedIn(scope);
  const chooser = !["overview", "versus", "samples"].includes(view) && systemChooser(scope);
  const notices = [partialNotice(), warnings(scope, view), pickNotice(scope, view), reserveNotice(scope)];
  replaceContent(main, [notices, chooser, await build(scope, view)]);

  const place = JSON.stringify([view, state.get("sample"), state.get("of"), state.get("page")]);
  const moved = shownPlace != null && place !== shownPlace;
  if (moved) scrollTo(0, 0);
  if (shownPlace == null) restorePlace();
  shownPlace = place;
  (document.getElementById(focused) ?? (moved ? main : null))?.focus({ preventScroll: true });
}

// A new scope keeps the view and its filters, but not the sample that was open.
const CLOSE_SAMPLE = { sample: null, of: null, page: null };

function runPicker() {
  const label = (run) => {
    const isAlarm = ["regression", "suspected", "gate_failed"].includes(run.verdict);
    const flags = [run.status !== "finished" && run.status, isAlarm && nightVerdict(run)];
    return compact([run.run, flags, run.is_baseline && "baseline"]).join(" · ");
  };
  const options = RUNS.map((run) => [run.run, label(run)]);
  return select("run", "Run", options, chosenRun().run, CLOSE_SAMPLE);
}

function scopePickers(scope) {
  const options = (name) => scope[`${name}s`].map((value) => [value, value || "default"]);
  const picker = (name) => select(name, capitalise(name), options(name), scope[name], CLOSE_SAMPLE);
  return ["model", "budget", ...(scope.variants.length > 1 ? ["variant"] : [])].map(picker);
}

const reserveNotice = (scope) =>
  isReserve(scope.variant) &&
  h(
    "p.notice",
    "This is the reserve: further questions, which are asked only on some nights and of some systems.",
  );

function warnings(scope, view) {
  const swapped = Object.entries({ run: scope.run.run, ...shownScope })
    .filter(([name, shown]) => state.has(name) && shown && state.get(name) !== shown)
    .map(([name, shown]) => `There is no ${name} ${state.get(name)} here, so ${shown} is shown.`);
  const lines = [...swapped, ...distinct(scope.all.problems, "text")];
  if (!lines.length) return null;
  const summary = h("summary", `${plural(lines.length, "thing")} to know about this run`);
  const open = swapped.length > 0 || (lines.length <= 4 && view === "overview" && !scope.decision);
  const items = lines.map((line) => listItem(line));
  return h("details.problems", { open }, summary, h("ul", items));
}

addEventListener("hashchange", () => navigate(location.hash));
addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(href);
});
schedule(render);
setInterval(askForBuild, POLL_MS);
