// Formats numbers and names. Null is never shown as zero.

// A formatter is slow to make, and a year of nights has many numbers.
const formatter = (options) =>
  new Intl.NumberFormat("en-US", { roundingMode: "halfEven", ...options }).format;
const count = formatter({ maximumFractionDigits: 0 });
const BY_DIGITS = [1, 2, 3].map((digits) => formatter({ maximumSignificantDigits: digits }));
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const significant = (number, digits = 3) => BY_DIGITS[digits - 1](number);
const decimal = (number) => String(Number(number.toPrecision(6)));
const spaced = (name) => name.replaceAll("_", " ");
const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const joinList = (items) => new Intl.ListFormat("en-GB").format(items);

// Joins the first few items, and counts the rest.
const shortList = (items, most = 3) =>
  joinList(items.length > most + 1 ? [...items.slice(0, most), `${items.length - most} others`] : items);

function signed(number, text) {
  if (Number(text) === 0) return "0";
  return (number < 0 ? "−" : "+") + text;
}

// Gives a share in percent, without rounding a value near 0 or 100 to exactly that.
function hundredths(share) {
  if (share > 0 && share < 0.005) return significant(100 * share, 1);
  if (share < 1 && share >= 0.995) return String(Math.floor(1000 * share) / 10);
  return count(100 * share);
}

const percent = (share) => `${hundredths(share)}%`;
// For a ceiling that is under the threshold, and might round to it.
const finePercent = (share) => `${Math.floor(1000 * share) / 10}%`;

function ratio(value) {
  if (value < 10) return value.toFixed(3);
  return value < 1e6 ? significant(value) : value.toExponential(1);
}

const timeText = (time) => significant(time, time < 10 ? 2 : 3);
const milliseconds = (time) => `${timeText(time)} ms`;

// Times are text in UTC, as DuckDB gives them and Plotly takes them.
const parseTime = (text) => Date.parse(`${text.replace(" ", "T")}Z`);
const formatTime = (time) => new Date(time).toISOString().slice(0, -1).replace("T", " ");

const BYTE_UNITS = { GB: 1e9, MB: 1e6, KB: 1e3 };

function bytes(size) {
  const [unit, scale] = Object.entries(BYTE_UNITS).find(([, scale]) => size >= 0.9995 * scale) ?? ["B", 1];
  return `${significant(size / scale)} ${unit}`;
}

const isPerplexity = (metric) => /perplexity|first_window_ratio/.test(metric);
const METRIC_NAMES = new Map(Object.entries(CATALOG.metric_names));
const AGENT_NAMES = new Map(Object.entries(CATALOG.agent_names));
const BENCHMARK_NAMES = new Map(Object.entries(CATALOG.benchmark_names));
const benchmarkName = (benchmark) => BENCHMARK_NAMES.get(benchmark) ?? benchmark;
const metricName = (metric, track) =>
  (track?.benchmark === "agent" && AGENT_NAMES.get(metric)) || (METRIC_NAMES.get(metric) ?? spaced(metric));
const valueText = (row) => (isPerplexity(row.metric) ? ratio : percent)(row.value);

function bandText(row) {
  const format = isPerplexity(row.metric) ? ratio : hundredths;
  return row.low == null ? "" : `[${format(row.low)}, ${format(row.high)}]`;
}

function countText(row) {
  const pairs = row.metric === "twin_accuracy" ? " pairs" : "";
  const noun = isPerplexity(row.metric) ? " tokens" : pairs;
  const left = row.exclusions ?? (row.excluded ? count(row.excluded) : null);
  const types = row.metric === "type_mean_accuracy" ? `; ${row.reference}` : "";
  return `n = ${count(row.n)}${noun}${left ? `; left out: ${left}` : ""}${types}`;
}

const estimateText = (row) =>
  `${row.value == null ? "no score" : `${valueText(row)} ${bandText(row)}`.trim()}, ${countText(row)}`;

// Formats a paired difference: in points for a share, and as a relative change for perplexity.
function differenceText(pair) {
  const format = (value) => signed(value, Math.abs(100 * value).toFixed(1));
  const band = pair.low == null ? "" : ` [${format(pair.low)}, ${format(pair.high)}]`;
  return `${format(pair.difference)}${isPerplexity(pair.metric) ? "% perplexity" : " points"}${band}`;
}

const pValueText = (p) => (p < 0.001 ? "p < 0.001" : `p = ${significant(p, 2)}`);
