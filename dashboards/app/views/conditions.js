// ThreeH's harder conditions: what each asks, and the figures of those that are no curve over distance.

const HARDER_CONDITIONS = new Map([
  [
    "implicit",
    "the question shares no word with the fact, as in “spent a week in Venice” and “visited Italy”",
  ],
  ["multi_hop", "the answer needs a chain of two or three facts"],
  ["aggregate", "the answer is the count, the first or the latest of several facts"],
  ["similar", "keys with nearly the same name have other values"],
  ["overwritten", "the key had an earlier value, which is also an option"],
  ["absent", "in one twin the fact was never stated, and “unknown” is right"],
]);

const isPosition = (row) => CATALOG.positions.includes(row.condition);

// The number of competing facts in a row's condition, or 0 if it is no load.
const loadOf = (track, row) =>
  track.track === "access" ? Number(row.condition.match(CATALOG.load_pattern)?.[1] ?? 0) : 0;

// `figures` are the curves of the conditions beyond the main ones.
function harderConditions(track, figures) {
  const positions = where(track.scores, { metric: "accuracy" }).filter(
    (row) => row.distance != null && isPosition(row),
  );
  positions.sort((a, b) => b.distance - a.distance);
  const all = compact([
    figures,
    conditionFigure(track, positions, "Accuracy by place in a stream of fixed length"),
  ]);
  if (!all.length) return null;
  if (track.benchmark !== "threeh") return grid(all);
  const terms = [...HARDER_CONDITIONS].filter(([condition]) => findRow(track.scores, { condition }));
  if (positions.length) terms.push(["position", "the fact lies at the start, middle or end of the stream"]);
  return [h("h3", "Harder conditions"), termList(terms), grid(all)];
}

function capacitySection(track) {
  const rows = where(track.scores, { metric: "twin_accuracy" }).filter(
    (row) => row.distance != null && loadOf(track, row),
  );
  if (!rows.length) return null;
  return [
    h("h3", "Capacity"),
    helpText("How many other facts may follow the one that is asked for, before it is lost?"),
    grid(capacityFigure(track, rows), track.capacities.length > 0 && capacityTable(track)),
  ];
}

function capacityFigure(track, rows) {
  const loads = [...new Map(rows.map((row) => [row.condition, loadOf(track, row)]))].sort(
    (a, b) => a[1] - b[1],
  );
  const entries = charted(entriesIn(track.entries, rows));
  const traces = entries.flatMap((entry) => {
    const points = loads.map(([condition, x]) => {
      const row = findRow(rows, { system: entry.system, condition });
      return { x, ...(row && scorePoint(row, plural(x, "competing fact"))) };
    });
    return [band(entry, points), markers(entry, points, { joined: true })];
  });
  const guides = track.capacities
    .slice(0, 1)
    .map(({ threshold }) => guide("y", [threshold], `threshold ${percent(threshold)}`, "dashdot", "#111827"));
  const facts = loads.map(([, load]) => load);
  return figure({
    title: "Twin accuracy by the number of competing facts",
    note: countsText(rows),
    traces,
    guides,
    legend: [...systemKeys(entries), ...guides],
    x: { title: "competing facts, log scale", type: "log", tickvals: facts, ticktext: facts.map(count) },
    y: shareAxis(metricName("twin_accuracy")),
    numbers: () =>
      bySystem(
        track.entries,
        rows,
        loads.map(([condition]) => [condition, { condition }]),
      ),
  });
}

function capacityTable(track) {
  const least = Math.min(...track.scores.map((row) => loadOf(track, row)).filter(Boolean));
  const facts = (status, capacity) =>
    capacity === 0 ? `< ${count(least)}` : `${status === "at_least" ? "≥ " : ""}${count(capacity)}`;
  const cell = ({ status, capacity, low, high }) =>
    capacity == null
      ? absent(status.replace("_", " "))
      : `${facts(status, capacity)} [${count(low)}, ${high == null ? "∞" : count(high)}]`;
  const heading = `Competing facts, at twin accuracy ≥ ${percent(track.capacities[0].threshold)}`;
  const records = track.capacities.map((row) => ({
    ...row,
    reading: row.capacity == null ? null : facts(row.status, row.capacity),
  }));
  const numbers = bySystem(track.entries, records, [[heading, {}]], cell);
  return table({ name: `${track.name} capacity`, ...numbers });
}
