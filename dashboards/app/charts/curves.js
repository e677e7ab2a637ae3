// Draws scores against distance, by kind, and by position and distance.

const CEILING_COLOUR = "#8a6d3b";

function curveFigure(track, rows, title) {
  if (!rows.some((row) => row.value != null)) return null;
  const { metric } = rows[0];
  const distances = sortedValues(rows, "distance");
  const entries = charted(entriesIn(track.entries, rows));
  const traces = entries.flatMap((entry) => {
    const points = distances.map((x) => {
      const row = findRow(rows, { system: entry.system, distance: x });
      return { x, ...(row && scorePoint(row, `at ${distanceText(track, x)}`)) };
    });
    return [band(entry, points), markers(entry, points, { joined: true })];
  });
  const guides = guidesOf(track, rows, distances);
  const columns = distances.map((distance) => [distanceText(track, distance), { distance }]);
  return figure({
    title,
    name: `${track.name}: ${title}`,
    note: countsText(rows),
    traces,
    guides,
    x: distanceAxis(track, distances, track.is_text ? "position in the stream" : "distance"),
    y: track.is_text ? ratioAxis(rows) : shareAxis(metricName(metric)),
    legend: [...systemKeys(entries), ...guides],
    numbers: () => bySystem(track.entries, rows, columns),
  });
}

function countsText(rows) {
  const counts = sortedValues(rows, "n").filter(Boolean);
  const noun = countText({ metric: rows[0].metric, n: counts.at(-1) }).slice("n = ".length);
  return `n = ${counts.length > 1 ? `${count(counts[0])} to ` : ""}${noun} a point`;
}

function guidesOf(track, rows, distances) {
  const { metric, condition } = rows[0];
  const horizon = findRow(track.horizons, { metric, condition });
  const ceiling = horizon?.ceiling;
  const chances = rows.filter((row) => row.chance != null && row.n > 0);
  const chance = chances.reduce((sum, row) => sum + row.chance * row.n, 0) / sumOfN(chances);
  const [level, edge] = [thresholdOf(track), track.window / track.unitTokens];
  const edgeInView = edge >= distances[0] / 1.25 && edge <= distances.at(-1) * 1.25;
  return compact([
    horizon &&
      guide("y", [level], `${thresholdName(track)} ${levelText(track, level)}`, "dashdot", "#111827"),
    chances.length > 0 && guide("y", [chance], `chance ${percent(chance)}`, "dot"),
    ceiling != null && guide("y", [ceiling], `reader’s ceiling ${percent(ceiling)}`, "solid", CEILING_COLOUR),
    edgeInView && guide("x", [edge], "window’s edge", "solid", "#b6bcc6"),
  ]);
}

// Draws a row for each condition, with a point for each system.
function conditionFigure(track, rows, title) {
  const scored = rows.filter((row) => row.value != null);
  if (!scored.length) return null;
  const conditions = distinct(rows, "condition");
  const entries = charted(entriesIn(track.entries, scored));
  const spread = 11 * entries.length;
  const rowHeight = spread + 30;
  const traces = entries.map((entry, place) => {
    const shift = (11 * (place - (entries.length - 1) / 2)) / rowHeight;
    const points = where(scored, { system: entry.system }).map((row) => ({
      ...scorePoint(row, row.condition),
      x: row.value,
      y: conditions.indexOf(row.condition) + shift,
    }));
    return markers(entry, points, { along: "x", size: 8 });
  });
  const label = (condition) => {
    const own = where(scored, { condition });
    const counted = own.length ? countsText(own).replace(" a point", "") : "no score";
    return `<b>${escapeHtml(truncate(condition, 32))}</b> ${counted}`;
  };
  const columns = conditions.map((condition) => [condition, { condition }]);
  return figure({
    title,
    name: `${track.name}: ${title}`,
    traces,
    legend: systemKeys(entries),
    ...labelledRows(conditions.map(label), { rowHeight, lift: spread / 2 }),
    x: shareAxis(metricName(rows[0].metric)),
    numbers: () => bySystem(track.entries, rows, columns),
  });
}

// It has the condition `plain` alone.
function heatMap(track, entry) {
  const cells = where(track.cells, { system: entry.system });
  if (!cells.length) return null;
  const [distances, starts] = ["distance", "start"].map((name) => sortedValues(track.cells, name));
  const width = cells[0].end - cells[0].start;
  const span = (start) =>
    `${decimal(start / track.unitTokens)}–${distanceText(track, (start + width) / track.unitTokens)}`;
  const target = (cell) => samplesOf(cell, { condition: "plain", from: cell.start, to: cell.end });
  const matrix = starts.map((start) => distances.map((distance) => findRow(cells, { start, distance })));
  const each = (format, blank = null) =>
    matrix.map((row) => row.map((cell) => (cell ? format(cell) : blank)));
  const ticks = (labels) => ({ tickvals: labels.map((_, i) => i), ticktext: labels, showgrid: false });
  const reading = (cell) => `${percent(cell.value)}, n = ${count(cell.n)}`;
  const names = distances.map((distance) => distanceText(track, distance));
  const trace = {
    type: "heatmap",
    z: each((cell) => cell.value),
    zmin: 0,
    zmax: 1,
    customdata: each(target),
    colorscale: [
      [0, "#f3f6fa"],
      [1, "#5aa3d6"],
    ],
    showscale: false,
    xgap: 2,
    ygap: 2,
    hoverongaps: false,
    text: each((cell) => `${percent(cell.value)}<br>n = ${count(cell.n)}`, ""),
    texttemplate: "%{text}",
    textfont: { color: "#111827" },
    hovertext: each((cell) => hover(systemText(entry), reading(cell))),
  };
  return figure({
    title: systemText(entry),
    name: `${track.name} by position: ${entry.system}`,
    traces: [trace],
    height: 64 + 38 * starts.length,
    x: { title: `distance (${unitText(track)})`, ...ticks(names) },
    y: { title: "position", ...ticks(starts.map(span)) },
    numbers: () => ({
      head: ["Position", ...names],
      items: each((cell) => link(target(cell), reading(cell))),
      row: (links, index) => [span(starts[index]), ...links],
      records: cells,
    }),
  });
}
