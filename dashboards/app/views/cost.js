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
      grid(drawn.map((cost) => paretoFigure(track, cost))),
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

// A total that is drawn along the column `along`, such as "run", links to its own value of it.
const samplesOfTotal = (row, along) =>
  samplesOf(row, { condition: POOLED, ...(along && { [along]: row[along] }) });
const totalPoint = (row, along) => ({ ...scorePoint(row, row[along]), target: samplesOfTotal(row, along) });
const totalCell = (along) => (row) => estimateCell(row, samplesOfTotal(row, along));
const qualityAxis = (track, rows) => (track.is_text ? ratioAxis(rows) : shareAxis("accuracy"));

function paretoFigure(track, cost) {
  const points = where(track.pareto, { axis: cost.axis }).map(
    ({ system, metric, amount, on_front, dominated }) => {
      const [row, entry] = [findRow(track.totals, { system, metric }), findRow(track.entries, { system })];
      const point = scorePoint(row, `${cost.text(amount)}, n = ${count(cost.n(entry))}`);
      return { ...point, x: amount, target: samplesOfTotal(row), row, entry, on_front, dominated };
    },
  );
  if (!points.length) return null;
  const front = where(points, { on_front: true }).sort((a, b) => a.x - b.x);
  const close = where(points, { on_front: false, dominated: false });
  const names = (some) => shortList(some.map((point) => shortName(point.row.system, track.entries)));
  const rows = valuesOf(points, "row");
  const named = valuesOf(
    points.filter((point) => point.on_front || isCharted(point.row)),
    "row",
  );
  const trace = (point) => {
    const own = markers(point.row, [point], { along: "y", size: 10 });
    return named.includes(point.row) ? own : faded(own);
  };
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
    note: `${countsText(rows)}. On the front: ${names(front) || "none"}.${close.length ? ` Not shown to be behind it: ${names(close)}.` : ""}`,
    traces: [frontTrace, ...points.map(trace)],
    x: log ? logAxis(title, [least, most]) : { title, range: [-0.06 * most, 1.08 * most || 1] },
    isMeasuredX: true,
    y: qualityAxis(track, track.totals),
    legend: [
      ...systemKeys(named).map((key) => ({ ...key, style: { ...key.style, dash: null } })),
      ...fadedKey(rows.length - named.length),
      { style: { colour: "#9ca3af", dash: "solid", marker: "circle" }, text: "Pareto front" },
    ],
    numbers: () => ({
      head: ["System", capitalise(metricName(points[0].row.metric)), cost.name, "On the front"],
      items: points,
      row: (point) => [
        systemLabel(point.row),
        estimateCell(point.row, point.target),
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
