// Builds a Plotly chart with its caption, its legend and, for the keyboard and for export, its numbers.

const pendingPlots = [];

// Plotly reads labels as a subset of HTML.
const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const truncate = (text, most) =>
  text.length > most && [...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text;
const hover = (...lines) =>
  compact(lines)
    .map((line) => escapeHtml(truncate(line, 120)))
    .join("<br>");
const shareAxis = (title) => ({ title, tickformat: ".0%", range: [-0.04, 1.04], dtick: 0.25 });

// Plotly's own ticks on a log axis read 9, 8, 7 under 1.
function logAxis(title, values) {
  const [least, most] = [Math.min, Math.max].map((edge) => Math.log10(values.reduce((a, b) => edge(a, b))));
  let steps = [1, 1.5, 2, 3, 5, 7];
  if (most - least > 1) steps = most - least > 2 ? [1] : [1, 2, 5];
  const tickvals = [];
  for (let power = Math.floor(least) - 1; power <= most + 1; power += Math.ceil((most - least) / 4) || 1) {
    tickvals.push(...steps.map((step) => step * 10 ** power));
  }
  const ticktext = tickvals.map((tick) =>
    tick < 1e6 && tick >= 1e-4 ? significant(tick) : tick.toExponential(0),
  );
  return { title: `${title}, log scale`, type: "log", tickvals, ticktext };
}

function ratioAxis(rows) {
  const values = rows.flatMap((row) => [row.value, row.low, row.high]).filter((value) => value > 0);
  const steep = values.some((value) => value > 3 || value < 0.5);
  const title = rows[0]?.metric === "perplexity" ? "perplexity" : "perplexity ratio";
  return steep ? logAxis(title, values) : { title };
}

// Each point's `customdata` is the target that a click on it opens. `name` tells it from every other figure.
function figure({ title, name = title, note, traces, x, y, height = 320, ...options }) {
  const { legend = [], guides = [], opens = "its samples", isMeasuredX = false, numbers, ...more } = options;
  const axis = ({ title, ...rest }) => ({
    automargin: true,
    zeroline: false,
    gridcolor: "#e9ebef",
    fixedrange: true,
    ...rest,
    title: { text: title ? escapeHtml(title) : "", standoff: 8, font: { size: 12 } },
  });
  const layout = {
    height,
    xaxis: axis(x),
    yaxis: axis(y),
    shapes: guides.flatMap((each) => each.shapes),
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
    margin: { l: 8, r: 14, t: 8, b: 44 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1f2937" },
    hoverlabel: { bgcolor: "#fff", font: { color: "#1f2937", size: 12 }, align: "left" },
    ...more,
  };
  const plot = h("div.plot", { role: "img", "aria-label": title });
  plot.style.height = `${height}px`;
  const data = traces.map((trace) => ({
    cliponaxis: false,
    hoverinfo: trace.hovertext ? "text" : "skip",
    visible: isShown(curveName(name, trace.legendgroup), true),
    ...trace,
  }));
  // A chart without a y axis has a row for each system, and its x is the score.
  const hasMoved =
    y.visible !== false && data[0]?.type !== "heatmap" && separateOverlaps(data, x, y, height, !isMeasuredX);
  pendingPlots.push([plot, data, layout]);
  const mark = { bar: "a bar", heatmap: "a cell" }[data[0]?.type] ?? "a point";
  const hint = small(
    data.some((trace) => trace.customdata?.some(Boolean)) && `Click ${mark} for ${opens}.`,
    hasMoved && " Points that coincide are set side by side.",
  );
  const details = disclosure("details", name, "Numbers", () => table({ name, ...numbers() }));
  const keys = legend.map((key) => legendKey(key, plot, name));
  const caption = h("figcaption", title, note && small(note));
  return h("figure", caption, keys.length > 0 && h("div.legend", keys), plot, hint, details);
}

const curveName = (figureName, system) => JSON.stringify([figureName, system]);

const systemKeys = (entries) =>
  entries.map((entry) => ({
    style: styleOf(entry),
    text: systemText({ ...entry, system: shortName(entry.system, entries, 64) }),
    group: entry.system,
  }));

function legendKey({ style, text, group }, plot, figureName) {
  if (group == null) return h("span", swatch(style), text);
  const name = curveName(figureName, group);
  const onclick = ({ currentTarget: button }) => {
    const visible = !isShown(name, true);
    setShown(name, visible);
    button.setAttribute("aria-pressed", visible);
    const own = plot.data.flatMap((trace, index) => (trace.legendgroup === group ? [index] : []));
    if (own.length) window.Plotly.restyle(plot, { visible }, own);
  };
  return h(
    "button",
    { onclick, "aria-pressed": String(isShown(name, true)), title: `Hide or show ${group}` },
    swatch(style),
    text,
  );
}

// Returns reference lines at `values` of an axis. With a `text`, the result serves as a legend key too.
function guide(axis, values, text, dash, colour = GUIDE_COLOUR) {
  const across = axis === "x" ? "y" : "x";
  const span = { [`${across}ref`]: "paper", [`${across}0`]: 0, [`${across}1`]: 1 };
  const look = { type: "line", layer: "between", line: { color: colour, width: 1.2, dash } };
  const shapes = values.map((value) => ({ ...look, ...span, [`${axis}0`]: value, [`${axis}1`]: value }));
  return { shapes, style: { colour, dash }, text };
}

// Plotly takes a second to start, so the text and the tables are painted first.
async function startPlotly() {
  await new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(resolve));
    setTimeout(resolve, 200); // a tab in the background gets no frame
  });
  document.head.append(h("script", document.getElementById("plotly-source").textContent));
}

async function drawFigures() {
  if (pendingPlots.length && !window.Plotly) await startPlotly();
  for (const [plot, data, layout] of pendingPlots.splice(0)) {
    if (!plot.isConnected) continue;
    await window.Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false });
    plot.on("plotly_click", ({ points: [point] }) => point.customdata && go(point.customdata));
    plot.on("plotly_hover", ({ points: [point] }) =>
      plot.classList.toggle("on-link", Boolean(point.customdata)),
    );
    plot.on("plotly_unhover", () => plot.classList.remove("on-link"));
  }
}

function replaceContent(box, content) {
  for (const plot of box.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(plot);
  box.replaceChildren(...compact([content]));
}
