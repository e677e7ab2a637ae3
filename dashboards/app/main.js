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
      drawHeader(state.get("view"));
      replaceContent(main, h("p.problems", { role: "alert" }, `This view cannot be drawn: ${error.message}`));
      console.error(error);
    }
    main.setAttribute("aria-busy", String(waiting.size > 0));
  });
}

function refresh() {
  keepingPlace(() => {
    for (const [box, build] of liveRegions) replaceContent(box, build());
  });
  updateLinks();
}

async function render() {
  unusable.clear();
  liveRegions = [];
  const view = urlChoice("view", [...VIEWS.keys()]);
  const [title, build] = VIEWS.get(view);
  document.title = `${isRunning() ? "Partial · " : ""}${title} · ${chosenRun().run} · memhorizon`;
  const scope = await loadScope();
  uncharted = unchartedIn(scope);
  const chooser = !["overview", "versus", "samples"].includes(view) && systemChooser(scope);
  const content = await build(scope, view);
  const notices = [newerRunNotice(), warnings(scope, view), pickNotice(scope, view), reserveNotice(scope)];
  keepingPlace(() => {
    drawHeader(view, scope);
    replaceContent(main, [partialNotice(), live(unusableNotice), notices, chooser, content]);
  });
}

// Without a `scope`, as when a run's data cannot be read, it still offers the other runs.
function drawHeader(view, scope) {
  const tab = ([name, [text]]) => {
    const returns = name === "samples" && state.has("sample");
    return linkWith(
      { id: `tab-${name}`, "aria-current": name === view && "page", returns },
      toView(name),
      text,
    );
  };
  const isOffered = ([name]) => name !== "training" || view === name || scope?.curves.length;
  replaceContent(tabs, [...VIEWS].filter(isOffered).map(tab));
  replaceContent(selector, [runPicker(), scope && scopePickers(scope)]);
}

// A new scope keeps the view and its filters, but not the sample or the page that was open.
const NEW_SCOPE = { ...CLOSE_SAMPLE, page: null };

function runPicker() {
  const label = (run) => {
    const isAlarm = ["regression", "suspected", "gate_failed"].includes(run.verdict);
    const flags = [run.status !== "finished" && run.status, isAlarm && nightVerdict(run)];
    return compact([run.run, flags, run.is_baseline && "baseline"]).join(" · ");
  };
  const options = RUNS.map((run) => [run.run, label(run)]);
  return select("run", "Run", options, chosenRun().run, NEW_SCOPE);
}

function scopePickers(scope) {
  const options = (name) => scope[`${name}s`].map((value) => [value, value || "default"]);
  const picker = (name) => select(name, capitalise(name), options(name), scope[name], NEW_SCOPE);
  return ["model", "budget", ...(scope.variants.length > 1 ? ["variant"] : [])].map(picker);
}

// An address names its run, so a reload alone would never show that there is another.
function newerRunNotice() {
  const { suite, started } = chosenRun();
  const newest = RUNS.find((run) => run.suite === suite && run.started > started);
  return (
    newest &&
    h("p.notice.newer", "This suite has a newer run: ", link({ ...NEW_SCOPE, run: newest.run }, newest.run))
  );
}

const reserveNotice = (scope) =>
  isReserve(scope.variant) &&
  h(
    "p.notice",
    "This is the reserve: further questions, which are asked only on some nights and of some systems.",
  );

function warnings(scope, view) {
  const lines = distinct(scope.all.problems, "text");
  if (!lines.length) return null;
  const summary = `${plural(lines.length, "thing")} to know about this run`;
  const isOpen = lines.length <= 4 && view === "overview" && !scope.decision;
  const items = lines.map((line) => listItem(line));
  return disclosure("details.problems", `problems in ${view}`, summary, h("ul", items), isOpen);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => openAddress(location.hash, { returns: true }));
addEventListener("beforeunload", savePlaceForReload);
schedule(render);
setInterval(askForBuild, POLL_MS);
