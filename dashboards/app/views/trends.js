// The Trends view: scores and costs over a suite's runs, with the regressions that its nights found.

const ALARM = "#c1121f";
const MANY_RUNS = 60;
const DAY_MS = 86_400_000;
const OVER_BUDGET = "within_budget";
// The costs that a night tests, by their metric in `changes`. `chart` is the key of the cost that shows one.
const COST_CHANGES = new Map(
  [
    ["note_tokens", "tokens of notes, in all", count, "retrieved"],
    ["memory_model_tokens", "memory model’s tokens, in all", count],
    ["embedded_tokens", "embedded tokens, in all", count],
    ["endpoint_tokens", "endpoint’s tokens, in all", count, "billed"],
    ["cost", "money, in all", significant, "money"],
    ["device_bytes", "state on the device", bytes, "device"],
    ["external_bytes", "external memory", bytes, "external"],
    ["query_latency_ms", "latency of a question", milliseconds, "latency"],
    ["token_latency_ms", "latency of a token", milliseconds],
    ["read_latency_ms", "latency of a read", milliseconds],
    ["write_latency_ms", "latency of a write", milliseconds],
  ].map(([metric, name, format, chart]) => [metric, { name, format, chart }]),
);
const NIGHT_VERDICTS = new Map([
  ["suspected", "suspected regression"],
  ["too_few_samples", "too few samples to say"],
]);
const nightVerdict = (run) => NIGHT_VERDICTS.get(run.verdict) ?? spaced(run.verdict);

async function trendsView(scope) {
  const history = await loadPart("trends");
  const planned = new Set(distinct(scope.pick(history.costs), "run"));
  const runs = CATALOG.runs.filter((run) => run.suite === scope.run.suite && planned.has(run.run)).reverse();
  const names = new Set(distinct(runs, "run"));
  const inRuns = (rows) => scope.pick(rows).filter((row) => names.has(row.run));
  const { totals, costs, regressions } = mapValues(history, inRuns);
  const [track, picker] = trackPicker(scope.tracks);
  const spent = where(costs, { benchmark: track.benchmark, variant: track.variant });
  const drawn = COSTS.filter((cost) => spent.some((row) => cost.of(row) > 0));
  const found = regressions.length
    ? regressionTable(scope, regressions)
    : emptyNote("No night has found one.");
  return [
    helpText(
      `${plural(runs.length, "run")} of ${scope.run.suite} with this model and budget. A ring marks a night on which `,
      "some test of that system’s track or cost was worse than the baseline. A line joins measurements, and breaks where ",
      "a result is missing or the questions, the scorer or a latency’s machine changed. An open marker is not ",
      "ranked. A small cross is a reused result, which that run did not measure.",
    ),
    section("Scores", grid(scope.tracks.map((each) => scoreTrend(each, runs, totals, regressions)))),
    section("Costs", controls(picker), grid(drawn.map((cost) => costTrend(cost, runs, spent, regressions)))),
    section("Regressions", found),
    section("Runs", runTable(runs)),
  ];
}

function reuseText(row) {
  if (row.reused) return row.measured_in ? `reused from ${row.measured_in}` : "reused";
  return row.reused_jobs > 0 ? "partly reused" : null;
}

// `pointOf` turns a system's row of one run into a point. A line joins only the rows of one `seriesOf`.
function trendTraces(runs, rows, pointOf, seriesOf = (row) => row.series) {
  const order = [...STYLES.keys()];
  const systems = systemsOf(rows).sort((a, b) => order.indexOf(a.system) - order.indexOf(b.system));
  return charted(systems)
    .map(roleEntry)
    .map((entry) => {
      const byRun = new Map(where(rows, { system: entry.system }).map((row) => [row.run, row]));
      const [points, marked, repeats] = [[], [], []];
      for (const run of runs) {
        const [row, last] = [byRun.get(run.run), marked.at(-1)];
        const point = { x: run.started, ...(row && pointOf(row)) };
        if (point.text && reuseText(row)) point.text += `<br>${hover(reuseText(row))}`;
        if (row?.reused) {
          repeats.push(point);
          continue;
        }
        if (row && last && seriesOf(row) !== seriesOf(last)) {
          points.push({ x: run.started });
          marked.push(null);
        }
        points.push(point);
        marked.push(row);
      }
      // Over many runs, markers would hide the line. Only lone or unranked points and a few others keep theirs.
      const step = runs.length > MANY_RUNS ? Math.ceil(runs.length / 8) : 1;
      const alone = (i) => points[i - 1]?.y == null || points[i + 1]?.y == null;
      const kept = (_, i) => i % step === 0 || alone(i) || marked[i]?.ranked !== entry.ranked;
      const line = { ...markers(entry, points), mode: "lines" };
      const dots = withRowSymbols(markers(entry, points.filter(kept), { size: 8 }), marked.filter(kept));
      if (step > 1) line.line.width = 1;
      const traces = [band(entry, points), line, { ...dots, name: "", hoverinfo: "skip" }];
      if (repeats.length) traces.push(reusedMarkers(entry, repeats));
      return { entry, traces };
    });
}

function reusedMarkers(entry, points) {
  const trace = markers(entry, points, { size: 6 });
  const marker = { ...trace.marker, symbol: "x-thin", line: { ...trace.marker.line, width: 1.2 } };
  return { ...trace, name: `${trace.name}, reused`, marker };
}

function timeAxis(runs) {
  const [first, last] = [runs[0], runs.at(-1)].map((run) => parseTime(run.started));
  // Around a single time, Plotly would count milliseconds.
  const margin = 0.06 * (last - first) || DAY_MS;
  const range = [first - margin, last + margin].map(formatTime);
  const ticks =
    first === last ? { tickvals: [runs[0].started], tickformat: "%e %b %Y, %H:%M" } : { nticks: 5 };
  return { title: "start of the run, UTC", type: "date", range, tickangle: 0, ...ticks };
}

function trendFigure(runs, lines, { more = [], keys = [], ...rest }) {
  const baselines = where(runs, { is_baseline: true });
  const gaps = runs.filter((run) => ["failed", "killed"].includes(run.status));
  const guides = [
    guide("x", valuesOf(baselines, "started"), "baseline", "dash"),
    guide("x", valuesOf(gaps, "started"), "run with gaps", "dot", "#b45309"),
    guide(
      "x",
      valuesOf(where(runs, { status: "running" }), "started"),
      "run in progress, partial",
      "dashdot",
      "#b45309",
    ),
  ].filter(({ shapes }) => shapes.length);
  return figure({
    traces: [...lines.flatMap((line) => line.traces), ...more],
    x: timeAxis(runs),
    guides,
    legend: [...systemKeys(valuesOf(lines, "entry")), ...guides, ...keys],
    ...rest,
  });
}

function byRunTable(runs, records, cell) {
  const systems = distinct(records, "system");
  const row = ({ run }) => {
    const ofRun = where(records, { run });
    const withOrigin = (record) => [cell(record), reuseText(record) && small(reuseText(record))];
    return [run, ...systems.map((system) => flaggedCell(findRow(ofRun, { system }), withOrigin))];
  };
  return { head: ["Run", ...systems], row, items: [...runs].reverse(), records };
}

// Returns the trace and the legend key that ring the rows of the runs and systems that have a regression.
function regressionRings(runs, rows, regressions, heightOf) {
  const keyOf = (row) => JSON.stringify([row.run, row.system]);
  const regressed = new Set(regressions.map(keyOf));
  const ringed = charted(rows).filter((row) => heightOf(row) != null && regressed.has(keyOf(row)));
  const started = new Map(runs.map((run) => [run.run, run.started]));
  const many = runs.length > MANY_RUNS;
  const rings = {
    x: ringed.map((row) => started.get(row.run)),
    y: ringed.map(heightOf),
    meta: valuesOf(ringed, "system"),
    name: "regression",
    marker: { symbol: "circle-open", size: many ? 8 : 18, color: ALARM, line: { width: many ? 0.8 : 2 } },
    mode: "markers",
  };
  const key = { style: { colour: ALARM, marker: "circle" }, text: "regression" };
  return { more: [rings], keys: ringed.length ? [key] : [] };
}

function scoreTrend(track, runs, totals, regressions) {
  const place = { benchmark: track.benchmark, track: track.track };
  const rows = where(totals, place);
  if (!rows.some((row) => row.value != null)) return null;
  const lines = trendTraces(runs, rows, (row) => totalPoint(row, "run"));
  // Going over budget is a regression of the whole benchmark, and names no track.
  const matching = [
    ...where(regressions, place),
    ...where(regressions, { ...place, track: "", metric: OVER_BUDGET }),
  ];
  return trendFigure(runs, lines, {
    title: track.name,
    name: `${track.name} by run`,
    note: countsText(rows),
    y: qualityAxis(track, rows),
    ...regressionRings(runs, rows, matching, (row) => row.value),
    numbers: () => byRunTable(runs, rows, totalCell("run")),
  });
}

function costTrend(cost, runs, rows, regressions) {
  const rises = where(regressions, { benchmark: rows[0].benchmark }).filter(
    (row) => COST_CHANGES.get(row.metric)?.chart === cost.key,
  );
  const point = (row) =>
    cost.of(row) != null && {
      y: cost.of(row),
      text: hover(systemText(row), row.run, `${cost.text(cost.of(row))}, n = ${count(cost.n(row))}`),
      target: toView("cost", { run: row.run }),
    };
  const seriesOf = (row) => (cost.key === "latency" ? `${row.series} ${row.timed_on}` : row.series);
  return trendFigure(runs, trendTraces(runs, rows, point, seriesOf), {
    title: `${cost.name} on ${benchmarkName(rows[0].benchmark)}`,
    y: { title: cost.unit, rangemode: "tozero" },
    opens: "that run’s costs",
    ...regressionRings(runs, rows, rises, cost.of),
    numbers: () => {
      const records = rows.map((row) => ({ ...row, value: cost.of(row), unit: cost.unit }));
      return byRunTable(runs, records, (row) => costCell(cost, row));
    },
  });
}

function regressionTable(scope, regressions) {
  const row = (change) => {
    const track = findRow(scope.tracks, { key: trackKey(change) });
    const format = isPerplexity(change.metric) ? ratio : percent;
    const place = compact([
      change.condition !== "plain" && change.condition,
      change.distance != null && distanceText(scope.tracks[0], change.distance),
    ]);
    const start = [link(toView("overview", { run: change.run }), change.run), change.system];
    if (!change.track) return [...start, ...costChangeCells(change)];
    const values = `${format(change.before)} to ${format(change.after)}`;
    return [
      ...start,
      [track?.name ?? trackKey(change), small([metricName(change.metric), ...place].join(", "))],
      [link(samplesOf(change, { run: change.run }), values), small(countText(change))],
      [
        differenceText({ ...change, difference: change.change }),
        change.p != null && small(pValueText(change.p)),
      ],
    ];
  };
  const head = ["Night", "System", "Test", "Baseline to night", "Change"];
  return longTable("Regressions", head, regressions, row);
}

function costChangeCells({ benchmark, metric, before, after, change }) {
  if (metric === OVER_BUDGET) return [benchmarkName(benchmark), "went over budget", ""];
  const { name = spaced(metric), format = significant } = COST_CHANGES.get(metric) ?? {};
  const rise = change == null ? "from zero" : `${signed(change, Math.abs(100 * change).toFixed(1))}%`;
  return [[benchmarkName(benchmark), small(name)], `${format(before)} to ${format(after)}`, rise];
}

function runTable(runs) {
  const row = (run) => [
    link(toView("overview", { run: run.run }), run.run),
    run.started,
    run.status,
    [
      run.verdict ? nightVerdict(run) : "not a night",
      run.is_baseline && [" ", h("span.tag", "the baseline")],
    ],
    mlflowLink(run.mlflow_run_id),
  ];
  const records = runs.map(({ part, sample_parts, ...run }) => run).reverse();
  return longTable("Runs", ["Run", "Started, UTC", "Status", "Verdict", "MLflow run"], records, row);
}

function longTable(name, head, records, row) {
  const note = helpText(`The newest ${PAGE_SIZE} of ${count(records.length)}. An export holds them all.`);
  const shown = records.slice(0, PAGE_SIZE);
  return [records.length > PAGE_SIZE && note, table({ name, head, row, records, shown })];
}
