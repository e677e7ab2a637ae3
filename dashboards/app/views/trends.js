// Scores and costs over a suite's runs, with the regressions that its nights found.

const ALARM = "#c1121f";
const MANY_RUNS = 60;

async function trendsView(scope) {
  const history = await part("trends");
  const [totals, costs, falls] = [history.totals, history.costs, history.regressions].map(scope.pick);
  const planned = new Set(column(costs, "run"));
  const runs = CATALOG.runs.filter((run) => run.suite === scope.run.suite && planned.has(run.run)).reverse();
  const names = new Set(column(runs, "run"));
  const own = (rows) => rows.filter((row) => names.has(row.run));
  const [track, picker] = trackPicker(scope.tracks);
  const spent = where(own(costs), { benchmark: track.benchmark, variant: track.variant });
  return [
    about(
      `${plural(runs.length, "run")} of ${scope.run.suite} with this model and budget. A ring marks a night on which `,
      "some test of that system and track was worse than the baseline. A line breaks where a result is missing or ",
      "the questions changed. An open marker is not ranked.",
    ),
    section("Scores", grid(scope.tracks.map((each) => scoreTrend(each, runs, own(totals), own(falls))))),
    section(
      "Costs",
      controls(picker),
      grid(
        COSTS.filter((cost) => spent.some((row) => cost.of(row) > 0)).map((cost) =>
          costTrend(cost, runs, spent),
        ),
      ),
    ),
    section(
      "Regressions",
      own(falls).length ? regressionTable(scope, own(falls)) : nothing("No night has found one."),
    ),
    section("Runs", runTable(runs)),
  ];
}

// `pointOf` turns a system's row of one run into a point.
function trendTraces(runs, rows, pointOf) {
  const order = [...LOOKS.keys()];
  const systems = systemsOf(rows).sort((a, b) => order.indexOf(a.system) - order.indexOf(b.system));
  return systems.map(({ system, role }) => {
    const entry = { system, role, ranked: role === "system", complete: true };
    const byRun = new Map(where(rows, { system }).map((row) => [row.run, row]));
    const [points, marked] = [[], []];
    for (const run of runs) {
      const [row, last] = [byRun.get(run.run), marked.at(-1)];
      if (row && last && row.questions_key !== last.questions_key) {
        points.push({ x: run.started });
        marked.push(null);
      }
      points.push({ x: run.started, ...(row && pointOf(row)) });
      marked.push(row);
    }
    // Over many runs, markers would hide the line. Those that say something stay, and a few that name it.
    const step = runs.length > MANY_RUNS ? Math.ceil(runs.length / 8) : 1;
    const alone = (i) => points[i - 1]?.y == null || points[i + 1]?.y == null;
    const kept = (_, i) => i % step === 0 || alone(i) || marked[i]?.ranked !== entry.ranked;
    const line = { ...markers(entry, points), mode: "lines" };
    const dots = eachMarked(markers(entry, points.filter(kept), { size: 8 }), marked.filter(kept));
    if (step > 1) line.line.width = 1;
    return { entry, traces: [band(entry, points), line, { ...dots, name: "", hoverinfo: "skip" }] };
  });
}

function trendFigure(runs, lines, { more = [], keys = [], ...rest }) {
  const upright = [
    [runs.filter((run) => run.is_baseline), "baseline", "dash", GUIDE],
    [runs.filter((run) => ["failed", "killed"].includes(run.status)), "run with gaps", "dot", "#b45309"],
  ].filter(([marked]) => marked.length);
  return figure({
    traces: [...lines.flatMap((line) => line.traces), ...more],
    x: { title: "start of the run, UTC", type: "date", nticks: 5, tickangle: 0 },
    shapes: upright.flatMap(([marked, , ...look]) => marked.map((run) => guide("x", run.started, ...look))),
    legend: [
      ...lines.map((line) => systemKey(line.entry)),
      ...upright.map(([, ...key]) => guideKey(...key)),
      ...keys,
    ],
    ...rest,
  });
}

function byRunTable(runs, rows, cell) {
  const systems = column(rows, "system");
  const line = (run) => {
    const own = where(rows, { run: run.run });
    const cells = systems.map((system) => where(own, { system })[0]);
    return [run.run, ...cells.map((row) => (row ? [cell(row), tags(marksOf(row))] : absent("no result")))];
  };
  return { head: ["Run", ...systems], rows: [...runs].reverse().map(line), records: rows };
}

function scoreTrend(track, runs, totals, falls) {
  const place = { benchmark: track.benchmark, track: track.track };
  const rows = where(totals, place);
  if (!rows.some((row) => row.value != null)) return null;
  const behind = (row) => totalBehind(row, { run: row.run });
  const lines = trendTraces(runs, rows, (row) => ({ ...scorePoint(row, row.run), href: behind(row) }));
  // Going over budget is a regression of the whole benchmark, and names no track.
  const own = where(falls, { benchmark: track.benchmark }).filter((fall) =>
    [track.track, ""].includes(fall.track),
  );
  const fallen = new Set(own.map((fall) => JSON.stringify([fall.run, fall.system])));
  const ringed = rows.filter((row) => row.value != null && fallen.has(JSON.stringify([row.run, row.system])));
  const started = new Map(runs.map((run) => [run.run, run.started]));
  const many = runs.length > MANY_RUNS;
  const rings = {
    x: ringed.map((row) => started.get(row.run)),
    y: valuesOf(ringed, "value"),
    name: "regression",
    marker: { symbol: "circle-open", size: many ? 8 : 18, color: ALARM, line: { width: many ? 0.8 : 2 } },
    mode: "markers",
    hoverinfo: "skip",
    cliponaxis: false,
  };
  return trendFigure(runs, lines, {
    title: track.name,
    note: countsText(rows),
    y: qualityAxis(track, rows),
    more: [rings],
    keys: ringed.length ? [{ look: { colour: ALARM, marker: "circle" }, text: "regression" }] : [],
    numbers: () => byRunTable(runs, rows, (row) => estimateCell(row, behind(row))),
  });
}

function costTrend(cost, runs, rows) {
  const point = (row) =>
    cost.of(row) != null && {
      y: cost.of(row),
      text: hover(systemText(row), row.run, `${cost.text(cost.of(row))}, n = ${count(cost.n(row))}`),
      href: address("cost", { run: row.run, track: state.get("track") }),
    };
  return trendFigure(runs, trendTraces(runs, rows, point), {
    title: `${cost.name} on ${benchmarkName(rows[0].benchmark)}`,
    y: { title: cost.unit, rangemode: "tozero" },
    numbers: () => byRunTable(runs, rows, (row) => costCell(cost, row)),
  });
}

function regressionTable(scope, falls) {
  const row = (fall) => {
    const track = scope.tracks.find((each) => each.key === trackKey(fall));
    const form = isPerplexity(fall.metric) ? ratio : percent;
    const place = present([
      fall.condition !== "plain" && fall.condition,
      fall.distance != null && distanceText(scope.tracks[0], fall.distance),
    ]);
    const start = [link(address("overview", { run: fall.run }), fall.run), fall.system];
    if (!fall.track) return [...start, benchmarkName(fall.benchmark), "went over budget", ""];
    return [
      ...start,
      [track?.name ?? trackKey(fall), small([metricName(fall.metric), ...place].join(", "))],
      link(
        samplesBehind(fall, { run: fall.run }),
        `${form(fall.before)} to ${form(fall.after)}`,
        small(countText(fall)),
      ),
      [differenceText({ ...fall, difference: fall.change }), small(chanceText(fall.p))],
    ];
  };
  return longTable("Regressions", ["Night", "System", "Test", "Baseline to night", "Change"], falls, row);
}

function runTable(runs) {
  const row = (run) => [
    link(address("overview", { run: run.run }), run.run),
    run.started,
    run.status,
    [words(run.verdict ?? "not a night"), run.is_baseline && [" ", h("span.tag", null, "the baseline")]],
    mlflowLink(run.mlflow_run_id),
  ];
  const records = runs.map(({ part, sample_parts, ...run }) => run).reverse();
  return longTable("Runs", ["Run", "Started, UTC", "Status", "Verdict", "MLflow run"], records, row);
}

function longTable(name, head, records, row) {
  return [
    records.length > PAGE &&
      about(`The newest ${PAGE} of ${count(records.length)}. An export holds them all.`),
    table({ name, head, records, rows: records.slice(0, PAGE).map(row), allRows: () => records.map(row) }),
  ];
}
