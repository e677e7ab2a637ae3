// Shows what each system used: its costs, the budget, and latency.

const megabytes = (value) => bytes(value * 1e6);

// `axis` names a column of the costs in `unit`, and an axis of the `pareto` view. `over` names the column that
// counts what it was measured over. The scorecard shows the `main` ones. An `optional` one may be absent.
const COSTS = [
  ["device", "device_mb", "State on the device", "MB", { main: true, text: megabytes }],
  ["external", "external_mb", "External memory", "MB", { main: true, text: megabytes }],
  ["retrieved", "read_tokens", "Retrieved text", "tokens a question"],
  ["writing", "write_tokens", "Writing", "model tokens a stream token"],
  ["reading", "mean_read_model_tokens", "Reading", "model tokens a question", { optional: true }],
  ["steps", "steps", "Steps", "a task", { main: true, optional: true, over: "tasks" }],
  ["billed", "endpoint_tokens", "Endpoint traffic", "tokens a question"],
  [
    "latency",
    "query_latency_ms",
    "Latency",
    "ms a question",
    { main: true, text: milliseconds, over: "query_latency_n" },
  ],
  ["money", "cost_per_1000", "Money", "for 1,000 questions", { main: true }],
].map(([key, axis, name, unit, options]) => {
  const of = (entry) => entry[axis];
  const n = (entry) => entry[options?.over ?? "questions"];
  const text = (value) => `${significant(value)} ${unit}${key === "money" ? "" : " on average"}`;
  return { key, axis, name, unit, of, n, text, ...options };
});

const P95 = { key: "p95", axis: "query_latency_p95_ms", name: "Slow questions", unit: "ms a question" };
const LIMITED = [...COSTS, P95]; // those on which the reader can set a limit

function measuredCell(entry, value, format, n) {
  if (value == null) return entry.complete ? absent("not measured") : missingCell(entry);
  return [format(value), n != null && small(`n = ${count(n)}`)];
}

const costCell = (cost, entry) => measuredCell(entry, cost.of(entry), cost.text, cost.n(entry));

function budgetTable(scope, entries) {
  const budget = findRow(scope.all.budgets, { budget: scope.budget });
  const limits = new Map(Object.entries(budget).filter(([, limit]) => limit != null));
  const meters = [
    ["window", "Keys attended", "keys_attended", count],
    ["read_tokens", "Tokens retrieved for a question", "most_read_tokens", count],
    ["external_bytes", "External memory", "external_bytes", bytes],
    ["write_tokens", "Model tokens for writing, a stream token", "most_write_tokens", significant],
    ["read_model_tokens", "Model tokens in a read", "read_model_tokens", count],
    ...(limits.has("state_bytes") ? [["state_bytes", "State on the device", "device_bytes", bytes]] : []),
  ];
  const cell = (entry, [limit, , name, format]) => {
    const [used, allowed] = [entry[name], limits.get(limit)];
    if (used == null || allowed == null) return measuredCell(entry, used, format);
    if (entry.role === "reference") return [format(used), small("not held to it")];
    const bar = h("meter", { max: allowed || 1, value: used, "aria-hidden": "true" });
    return [format(used), tags(used > allowed ? ["over the limit"] : []), small(bar)];
  };
  const allowed = ([limit, , , format]) =>
    limits.has(limit) ? `allowed ${format(limits.get(limit))}` : "no limit";
  const questions = (entry) => (entry.questions == null ? missingCell(entry) : count(entry.questions));
  const row = (entry) => [systemLabel(entry), ...meters.map((meter) => cell(entry, meter)), questions(entry)];
  const allowances = Object.fromEntries(
    meters.map(([limit, , name]) => [`allowed_${name}`, limits.get(limit) ?? null]),
  );
  const head = ["System", ...meters.map((meter) => [meter[1], small(allowed(meter))]), "Questions"];
  const records = entries.map((entry) => ({ ...entry, ...allowances }));
  return table({ name: "Allowed and used", head, row, records });
}

function countsSection(entries) {
  const counted = entries.filter((entry) => entry.counts);
  const row = (entry) => [systemLabel(entry), entry.counts, count(entry.faults)];
  const head = ["System", "Counts", "Faults"];
  if (!counted.length) return null;
  return section(
    "What the stores counted",
    helpText("A fault, such as a reply that could not be parsed, is also among the run’s warnings."),
    table({ name: "Counts", head, row, records: counted }),
  );
}

function latencyTable(entries) {
  const timed = { read: "A read", write: "A write", query: "A whole question", token: "Decoding a token" };
  const cell = (entry, kind) => {
    const [median, p95, n, at] = ["ms", "p95_ms", "n", "at"].map((name) => entry[`${kind}_latency_${name}`]);
    const storeless = entry.external_bytes === 0 && ["read", "write"].includes(kind);
    if (median == null) return storeless ? absent("no store") : measuredCell(entry, null);
    const band = (name) => {
      const [low, high] = ["low", "high"].map((edge) => entry[`${kind}_latency_${name}${edge}_ms`]);
      if (low == null && high == null) return "";
      return ` [${low == null ? 0 : timeText(low)}, ${high == null ? "∞" : timeText(high)}]`;
    };
    const spread = p95 == null ? "" : `, p95 ${milliseconds(p95)}${band("p95_")}`;
    const history = at ? `, after ${count(at)} tokens` : "";
    const loaded = entry.request_load && (kind === "query" ? entry.requests : entry.write_tokens);
    const load = loaded ? `, with ${count(Math.round(entry.request_load))} requests in flight` : "";
    return [milliseconds(median) + band("") + spread, small(`n = ${count(n)}${history}${load}`)];
  };
  const medians = Object.values(timed).map((name) => [name, small("median")]);
  const head = ["System", ...medians, ["Peak memory", small("with the model")]];
  const row = (entry) => [
    systemLabel(entry),
    ...Object.keys(timed).map((kind) => cell(entry, kind)),
    measuredCell(entry, entry.peak_memory_bytes, bytes),
  ];
  return table({ name: "Latency", head, row, records: entries });
}
