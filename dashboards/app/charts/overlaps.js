// Keeps the points of different systems from covering each other, so that each can be seen and none is clicked by mistake.
// Along distances, budgets or runs they move sideways. Where x is a measured cost, or there is no room, they stay.

const PLOT_WIDTH = 440; // pixels, about that of the narrower charts
const AXIS_HEIGHT = 60; // pixels of a figure that lie outside its plot
const MARKER_WIDTH = 9;
const LEAST_STEP = 4; // pixels; points that are closer than this cannot be clicked apart
const MOST_SPREAD = 36; // pixels between the first and the last of a group
const GAP_SHARE = 0.7; // of the gap to a curve's next point, which a group may take

// Returns the functions between an axis's values and pixels.
function pixelScale(axis, values, pixels) {
  const [toLinear, fromLinear] = {
    log: [Math.log10, (power) => 10 ** power],
    date: [parseTime, formatTime],
  }[axis.type] ?? [Number, Number];
  const known = values.filter((value) => value != null).map(toLinear);
  // Plotly takes a log axis's range in powers of ten.
  const edges = axis.range?.map(axis.type === "date" ? toLinear : Number) ?? known.filter(Number.isFinite);
  const [least, most] = [Math.min, Math.max].map((edge) => edges.reduce((a, b) => edge(a, b), edges[0]));
  const size = pixels / (most - (axis.rangemode === "tozero" ? 0 : least) || Math.abs(most) || 1);
  const [start, end] = axis.range ? [least * size, most * size] : [-Infinity, Infinity];
  return { pixel: (value) => toLinear(value) * size, value: (pixel) => fromLinear(pixel / size), start, end };
}

// Splits points into groups in which each lies within `reach` pixels of the next along `axis`.
function clusters(points, axis, reach) {
  const groups = [];
  for (const point of points.toSorted((a, b) => a[axis] - b[axis])) {
    if (groups.length && point[axis] - groups.at(-1).at(-1)[axis] < reach) groups.at(-1).push(point);
    else groups.push([point]);
  }
  return groups;
}

// A trace of several systems' points, such as rings, names the system of each in `meta`.
const pointKey = (trace, i) => JSON.stringify([trace.legendgroup ?? trace.meta?.[i], trace.x[i], trace.y[i]]);

function clickablePoints(traces, across, up) {
  return traces
    .filter((trace) => trace.legendgroup != null && trace.customdata && trace.hoverinfo !== "skip")
    .flatMap((trace, order) => trace.customdata.map((target, i) => ({ trace, order, i, target })))
    .filter(({ trace, i, target }) => target && trace.y[i] != null)
    .map((point) => ({
      ...point,
      x: across.pixel(point.trace.x[point.i]),
      y: up.pixel(point.trace.y[point.i]),
    }));
}

// Returns the least distance in pixels between two points that follow each other on one curve.
function leastGap(points) {
  const gaps = points.map(({ trace, x }, i) => (points[i - 1]?.trace === trace ? x - points[i - 1].x : 0));
  return gaps.reduce((least, gap) => (gap > 0 ? Math.min(least, gap) : least), PLOT_WIDTH);
}

// Changes the traces in place, and returns whether any point moved.
function separateOverlaps(traces, xAxis, yAxis, height, mayMove) {
  const valuesAlong = (name) => traces.flatMap((trace) => trace[name]);
  const across = pixelScale(xAxis, valuesAlong("x"), PLOT_WIDTH);
  const points = clickablePoints(traces, across, pixelScale(yAxis, valuesAlong("y"), height - AXIS_HEIGHT));
  const gap = leastGap(points);
  const groups = clusters(points, "x", Math.min(MARKER_WIDTH, gap / 2))
    .flatMap((column) => clusters(column, "y", MARKER_WIDTH))
    .filter((group) => group.length > 1);
  const moved = new Map();
  for (const group of groups) {
    group.sort((a, b) => a.order - b.order);
    const step = Math.min(MARKER_WIDTH, Math.min(MOST_SPREAD, GAP_SHARE * gap) / (group.length - 1));
    if (!mayMove || step < LEAST_STEP) {
      sharePoint(group);
      continue;
    }
    const width = step * (group.length - 1);
    const first = Math.max(across.start + 1, Math.min(group[0].x - width / 2, across.end - 1 - width));
    for (const [place, { trace, i }] of group.entries())
      moved.set(pointKey(trace, i), across.value(first + step * place));
  }
  for (const trace of moved.size ? traces : []) {
    if (!trace.fill) trace.x = trace.x.map((x, i) => moved.get(pointKey(trace, i)) ?? x);
  }
  return moved.size > 0;
}

// Hovering names all the systems at the point, and a click opens the samples of those.
function sharePoint(group) {
  const among = JSON.stringify(unique(group.map(({ trace }) => trace.legendgroup)));
  group.forEach(({ trace, i, target }, place) => {
    const others = group.filter((other) => other.trace !== trace).map((other) => other.trace.legendgroup);
    trace.hovertext[i] += `<br>${hover(`Also here: ${shortList(others)}`)}`;
    trace.customdata[i] = { ...target, system: null, among };
    // A lone marker is drawn larger than those that come on top of it.
    const growth = Math.min(6, 24 / group.length) * (group.length - 1 - place);
    if (trace.x.length === 1) trace.marker = { ...trace.marker, size: trace.marker.size + growth };
  });
}
