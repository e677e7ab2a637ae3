// The Cost view: quality against cost, the budget, and latency.

function costView(scope) {
  const scored = scope.tracks.filter((track) => track.totals.length);
  const [track, picker] = trackPicker(scored.length ? scored : scope.tracks);
  const { entries } = track;
  const measured = COSTS.filter((cost) => entries.some((entry) => cost.of(entry) != null));
  const drawn = measured.filter((cost) => entries.some((entry) => cost.of(entry) > 0));
  const lacking = COSTS.filter((cost) => !measured.includes(cost) && !cost.optional);
  const free = measured.filter((cost) => !drawn.includes(cost));
  const names = (costs) => joinList(costs.map((cost) => cost.name.toLowerCase()));
  const benchmark = benchmarkName(track.benchmark);
  const [machine] = distinct(entries, "timed_on").filter(Boolean);
  return [
    controls(picker),
    limitsSection(track, measured),
    section(
      "Quality against cost",
      helpText(
        `Costs are over all of ${benchmark}, and sizes are peaks. The Pareto front joins the ranked systems that `,
        "no other beats on both axes. Whiskers are 95% intervals.",
        lacking.length > 0 && ` Not measured: ${names(lacking)}.`,
        free.length > 0 && ` Zero for every system: ${names(free)}.`,
      ),
      grid(
        drawn.map((cost) => paretoFigure(track, cost)),
        sweepFigure(scope, track),
      ),
    ),
    section(
      "Allowed and used",
      helpText(`The most that each system used on ${benchmark}.`),
      budgetTable(scope, entries),
    ),
    section(
      "Latency",
      helpText(
        machine && `On ${machine}. `,
        "Reads and writes are the stores’ own, and a write includes its share of work that the store put off. ",
        "Brackets hold 95% intervals.",
      ),
      latencyTable(entries),
    ),
    countsSection(entries),
  ];
}

// A total that is drawn along the column `along`, "budget" or "run", links to its own budget or run.
const totalUrl = (row, along) =>
  samplesUrl(row, { condition: POOLED, ...(along && { [along]: row[along] }) });
const totalPoint = (row, along) => ({ ...scorePoint(row, row[along]), href: totalUrl(row, along) });
const totalCell = (along) => (row) => estimateCell(row, totalUrl(row, along));
const qualityAxis = (track, rows) => (track.is_text ? ratioAxis(rows) : shareAxis("accuracy"));

function paretoFigure(track, cost) {
  const points = where(track.pareto, { axis: cost.axis }).map(
    ({ system, metric, amount, on_front, dominated }) => {
      const [row, entry] = [findRow(track.totals, { system, metric }), findRow(track.entries, { system })];
      const point = scorePoint(row, `${cost.text(amount)}, n = ${count(cost.n(entry))}`);
      return { ...point, x: amount, href: totalUrl(row), row, entry, on_front, dominated };
    },
  );
  if (!points.length) return null;
  const front = where(points, { on_front: true }).sort((a, b) => a.x - b.x);
  const close = where(points, { on_front: false, dominated: false });
  const names = (some) => joinList(some.map((point) => point.row.system));
  const frontTrace = {
    name: "Pareto front",
    x: valuesOf(front, "x"),
    y: valuesOf(front, "y"),
    mode: "lines+markers",
    line: { color: "#9ca3af", width: 1.5, shape: "hv" },
    marker: { size: 20, symbol: "circle-open", color: "#9ca3af" },
  };
  const [least, most] = [Math.min, Math.max].map((edge) => edge(...valuesOf(points, "x")));
  const title = `${cost.name.toLowerCase()}, ${cost.unit}`;
  const log = least > 0 && most > 30 * least;
  return figure({
    title: `${track.name} against ${cost.name.toLowerCase()}`,
    note: `${countsText(valuesOf(points, "row"))}. On the front: ${names(front) || "none"}.${close.length ? ` Not shown to be behind it: ${names(close)}.` : ""}`,
    traces: [frontTrace, ...points.map((point) => markers(point.row, [point], { along: "y", size: 10 }))],
    x: log ? logAxis(title, [least, most]) : { title, range: [-0.06 * most, 1.08 * most || 1] },
    y: qualityAxis(track, track.totals),
    legend: [
      ...points.map((point) => ({ ...systemKey(point.row), style: { ...styleOf(point.row), dash: null } })),
      { style: { colour: "#9ca3af", dash: "solid", marker: "circle" }, text: "Pareto front" },
    ],
    numbers: () => ({
      head: ["System", capitalise(metricName(points[0].row.metric)), cost.name, "On the front"],
      items: points,
      row: (point) => [
        systemLabel(point.row),
        estimateCell(point.row, point.href),
        costCell(cost, point.entry),
        point.on_front ? "yes" : ["no", close.includes(point) && small("not shown to be behind it")],
      ],
      records: points.map(({ row, x, on_front, dominated }) => ({
        ...row,
        cost: x,
        unit: cost.unit,
        front: on_front,
        dominated,
      })),
    }),
  });
}

function sweepFigure(scope, track) {
  const { benchmark, variant } = track;
  const rows = where(scope.all.totals, { model: scope.model, benchmark, variant, track: track.track });
  if (distinct(rows, "budget").length < 2 || rows.every((row) => row.value == null)) return null;
  const sizes = (budget) =>
    ["W", "read", "external", "write", "read_model"].map((name) => limitsOf(budget).get(name) ?? 1e300);
  const differences = (a, b) => sizes(a).map((size, i) => size - sizes(b)[i]);
  const budgets = distinct(rows, "budget").sort((a, b) => differences(a, b).find(Boolean) ?? 0);
  const shared = (limit) => budgets.every((budget) => budget.split(" ").includes(limit));
  const short = (budget) => budget.split(" ").filter((limit) => !shared(limit));
  const entries = systemsOf(rows);
  const traces = entries.map((entry) => {
    const own = budgets.map((budget) => findRow(rows, { system: entry.system, budget }));
    const points = own.map((row, x) => ({ x, ...(row && totalPoint(row, "budget")) }));
    return withRowSymbols(markers(entry, points, { along: "y", joined: true }), own);
  });
  const cell = (system, budget) => flaggedCell(findRow(rows, { system, budget }), totalCell("budget"));
  return figure({
    title: `${track.name} against the budget`,
    note: countsText(rows),
    traces,
    legend: entries.map(systemKey),
    x: {
      title: "budget (W and read in tokens)",
      range: [-0.4, budgets.length - 0.6],
      tickvals: budgets.map((_, i) => i),
      ticktext: budgets.map((budget) => short(budget).map(escapeHtml).join("<br>") || "no limit"),
    },
    y: qualityAxis(track, rows),
    numbers: () => ({
      head: ["System", ...budgets],
      items: entries,
      row: ({ system }) => [system, ...budgets.map((budget) => cell(system, budget))],
      records: rows,
    }),
  });
}

// Sets each marker by its own row, since along budgets or nights a system may be ranked at one point and not at the next.
function withRowSymbols(trace, rows) {
  const symbol = rows.map((row) => (row ? styleOf(row).symbol : "circle"));
  return { ...trace, marker: { ...trace.marker, symbol, line: { ...trace.marker.line, width: 1.2 } } };
}
