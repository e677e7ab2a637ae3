// A Plotly chart with its caption, its legend and, for the keyboard and for export, its numbers.

const undrawn = [];

// Plotly reads labels as a subset of HTML.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const hover = (...lines) => present(lines).map((line) => plain(clipped(line, 70))).join("<br>");
const shade = (colour, opacity) => colour + Math.round(255 * opacity).toString(16).padStart(2, "0");
const SHARE_AXIS = { tickformat: ".0%", range: [-0.04, 1.04], dtick: 0.25 };

// Each point's `customdata` is the address that a click on it opens.
function figure({ title, note, traces, x, y, height = 320, legend = [], numbers, ...more }) {
  const axis = ({ title, ...rest }) => ({
    ...{ automargin: true, zeroline: false, gridcolor: "#e9ebef", fixedrange: true, ...rest },
    title: { text: title ? plain(title) : "", standoff: 8 },
  });
  const layout = {
    ...{ height, xaxis: axis(x), yaxis: axis(y), showlegend: false, hovermode: "closest", dragmode: false },
    margin: { l: 8, r: 14, t: 8, b: 44 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1f2937" },
    hoverlabel: { bgcolor: "#fff", font: { color: "#1f2937", size: 12 }, align: "left" },
    ...more,
  };
  const plot = h("div.plot", { role: "img", "aria-label": title });
  plot.style.height = `${height}px`;
  const data = traces.map((trace) => ({ ...(trace.hovertext && { hoverinfo: "text" }), ...trace }));
  undrawn.push([plot, data, layout]);
  const details = numbers && h("details", null, h("summary", null, "Numbers"));
  details?.addEventListener("toggle", () => details.append(table({ name: title, ...numbers() })), { once: true });
  return h(
    "figure",
    null,
    h("figcaption", null, title, note && small(note)),
    legend.length > 0 && h("div.legend", null, legend.map((key) => legendKey(key, plot))),
    plot,
    details,
  );
}

const systemKey = (entry) => ({ look: lookOf(entry), text: systemText(entry), group: entry.system });
const guideKey = (text, dash, colour = GUIDE) => ({ look: { colour, dash }, text });

function legendKey({ look, text, group }, plot) {
  if (group == null) return h("span", null, swatch(look), text);
  const onclick = ({ currentTarget: button }) => {
    const visible = button.getAttribute("aria-pressed") === "false";
    button.setAttribute("aria-pressed", visible);
    const own = plot.data.flatMap((trace, index) => (trace.legendgroup === group ? [index] : []));
    if (own.length) Plotly.restyle(plot, { visible }, own);
  };
  return h("button", { onclick, "aria-pressed": "true", title: "Hide or show" }, swatch(look), text);
}

function guide(axis, value, dash, colour = GUIDE) {
  const across = axis === "x" ? "y" : "x";
  const ends = { [`${axis}0`]: value, [`${axis}1`]: value, [`${across}0`]: 0, [`${across}1`]: 1 };
  const line = { color: colour, width: 1.2, dash };
  return { type: "line", layer: "below", [`${across}ref`]: "paper", line, ...ends };
}

async function drawFigures() {
  for (const [plot, data, layout] of undrawn.splice(0)) {
    if (!plot.isConnected) continue;
    await Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false });
    plot.on("plotly_click", ({ points: [point] }) => point.customdata && go(point.customdata));
  }
}

function replaceContent(box, content) {
  for (const plot of box.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  box.replaceChildren(...present([content]));
}
