// Moves apart the points of different systems that would cover each other, so each can be seen and clicked.
// Points move only sideways, so no score is drawn at a wrong height.

const PLOT_WIDTH = 440; // pixels, about that of the narrower charts
const MARKER_WIDTH = 9;
const LEAST_STEP = 4; // pixels; points that are closer than this cannot be clicked apart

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
  return { pixel: (value) => toLinear(value) * size, value: (pixel) => fromLinear(pixel / size) };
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

// Changes the traces in place, and returns whether any point moved.
function separateOverlaps(traces, xAxis, yAxis, height) {
  const scale = (axis, name, pixels) =>
    pixelScale(
      axis,
      traces.flatMap((trace) => trace[name]),
      pixels,
    );
  const [across, up] = [scale(xAxis, "x", PLOT_WIDTH), scale(yAxis, "y", height)];
  const points = traces
    .filter((trace) => trace.legendgroup != null && trace.customdata)
    .flatMap((trace, order) => trace.customdata.map((target, i) => ({ trace, order, i, target })))
    .filter(({ trace, i, target }) => target && trace.y[i] != null)
    .map((point) => ({
      ...point,
      x: across.pixel(point.trace.x[point.i]),
      y: up.pixel(point.trace.y[point.i]),
    }));
  const gaps = points.map(({ trace, x }, i) => (points[i - 1]?.trace === trace ? x - points[i - 1].x : 0));
  const room = gaps.reduce((least, gap) => (gap > 0 ? Math.min(least, gap) : least), PLOT_WIDTH);
  const moved = new Map();
  const columns = clusters(points, "x", Math.min(MARKER_WIDTH, room / 2));
  for (const group of columns.flatMap((column) => clusters(column, "y", MARKER_WIDTH))) {
    if (group.length < 2) continue;
    const step = Math.min(MARKER_WIDTH, (0.7 * room) / (group.length - 1));
    if (step < LEAST_STEP) {
      shareTargets(group);
      continue;
    }
    group.sort((a, b) => a.x - b.x || a.order - b.order);
    group.forEach(({ trace, i, x }, place) => {
      moved.set(pointKey(trace, i), across.value(x + step * (place - (group.length - 1) / 2)));
    });
  }
  if (!moved.size) return false;
  for (const trace of traces) trace.x = trace.x.map((x, i) => moved.get(pointKey(trace, i)) ?? x);
  return true;
}

// Where there is no room to move, as over a year of nights, a click opens the samples of every system.
function shareTargets(group) {
  for (const { trace, i, target } of group) {
    const others = group.filter((other) => other.trace !== trace).map((other) => other.trace.legendgroup);
    trace.hovertext[i] += `<br>${hover(`Also here: ${shortList(others)}`)}`;
    trace.customdata[i] = { ...target, system: null };
  }
}
