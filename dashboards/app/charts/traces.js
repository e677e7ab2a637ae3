// Builds the Plotly traces and axes that several charts share.

// Points have x, y, text and target. With `along`, their `low` and `high` are whiskers on that axis.
function markers(entry, points, { along, joined = false, size = 9 } = {}) {
  const { colour, symbol, dash } = styleOf(entry);
  const reach = (edge) => points.map((p) => (p[edge] == null ? null : Math.abs(p[edge] - p[along])));
  const whiskers = { array: reach("high"), arrayminus: reach("low"), thickness: 1.2, width: 0 };
  return {
    x: valuesOf(points, "x"),
    y: valuesOf(points, "y"),
    name: escapeHtml(entry.system),
    hovertext: valuesOf(points, "text"),
    customdata: valuesOf(points, "target"),
    legendgroup: entry.system,
    mode: joined ? "lines+markers" : "markers",
    line: { color: colour, width: entry.ranked ? 2 : 1.5, dash },
    marker: { color: colour, symbol, size, line: { color: colour, width: entry.ranked ? 0 : 1.5 } },
    ...(along && { [`error_${along}`]: { ...whiskers, color: colour } }),
  };
}

const FADED = "#c3c8d0";

// Keeps a system that the reader has not chosen in a chart's background.
const faded = (trace) => ({
  ...trace,
  zorder: -1,
  line: { color: FADED, width: 1 },
  marker: { ...trace.marker, color: FADED, size: 6, line: { color: FADED, width: 0 } },
  error_y: { visible: false },
});

function fadedKey(others) {
  return others
    ? [{ style: { colour: FADED, marker: "circle", filled: true }, text: plural(others, "other") }]
    : [];
}

// Sets each marker by its own row, since along budgets or nights a system may be ranked at one point and not at the next.
function withRowSymbols(trace, rows) {
  const symbol = rows.map((row) => (row ? styleOf(row).symbol : "circle"));
  return { ...trace, marker: { ...trace.marker, symbol, line: { ...trace.marker.line, width: 1.2 } } };
}

// Shades a curve's interval, with a break wherever the curve has one.
function band(entry, points) {
  const stretches = [[]];
  for (const point of points) {
    if (point.low == null) stretches.push([]);
    else stretches.at(-1).push(point);
  }
  const outline = (lower, upper) =>
    stretches.flatMap((own) => [...valuesOf(own, lower), ...valuesOf(own, upper).reverse(), null]);
  return {
    x: outline("x", "x"),
    y: outline("low", "high"),
    legendgroup: entry.system,
    mode: "lines",
    fill: "toself",
    line: { width: 0 },
    zorder: -1,
    fillcolor: styleOf(entry).colour,
    opacity: entry.ranked ? 0.11 : 0.05,
  };
}

const scorePoint = (row, ...heading) => ({
  y: row.value,
  low: row.low,
  high: row.high,
  target: samplesOf(row),
  text: hover(systemText(row), heading, estimateText(row)),
});

// `steps` are the distances in ascending order.
function distanceAxis(track, steps, what) {
  const title = `${what} (${unitText(track)})`;
  // Evenly spaced points crowd together on a log axis, so a tick too near the last one is left out.
  const log = steps[0] > 0;
  const ticks = [steps.at(-1)];
  for (const step of [...steps].reverse()) {
    if (!log || ticks.at(-1) / step > (steps.at(-1) / steps[0]) ** (1 / 7)) ticks.push(step);
  }
  const scale = log && { type: "log", range: [Math.log10(steps[0]) - 0.1, Math.log10(steps.at(-1)) + 0.1] };
  return { title, tickvals: ticks, ticktext: ticks.map((tick) => distanceText(track, tick)), ...scale };
}

// Each row's label stands above it, where a long one fits even on a phone. Row i is drawn at y = i.
function labelledRows(labels, { rowHeight = 42, lift = 8 } = {}) {
  const position = { xref: "paper", x: 0, xanchor: "left", yanchor: "bottom", yshift: lift };
  const style = { showarrow: false, borderpad: 1, bgcolor: "#ffffffd9" };
  const annotations = labels.map((text, y) => ({ text, y, ...position, ...style }));
  const above = (lift + 20) / rowHeight;
  const y = { visible: false, range: [labels.length - above + 0.1, -above] };
  return { annotations, y, height: 56 + rowHeight * labels.length, margin: { l: 16, r: 22, t: 4, b: 48 } };
}
