// Finds the best system under the reader's limits, which are held against the `usage` view.

const limitChoice = (cost) => `max_${cost.key}`;
const BASES = { peak: "at most", mean: "on average", median: "at the median", p95: "at the 95th percentile" };
const WHOLE_AXES = ["read_tokens", "mean_read_model_tokens", "steps"];

// An amount as the page shows it. A system meets a limit that this figure meets, so that it can be typed in.
function usageText({ axis, amount }) {
  if (WHOLE_AXES.includes(axis)) return count(amount);
  return axis.includes("latency") ? timeText(amount) : significant(amount);
}

const isWithin = (used, limit) => Math.min(used.amount, Number(usageText(used).replaceAll(",", ""))) <= limit;

function limitsSection(track, measured) {
  const costs = [...measured, P95].filter(({ axis }) => findRow(track.usage, { axis }));
  for (const cost of LIMITED.filter(
    (each) => state.has(limitChoice(each)) && !findRow(costs, { key: each.key }),
  ))
    reject(
      limitChoice(cost),
      `The limit on ${cost.name.toLowerCase()} is ignored, since that was not measured.`,
    );
  const basis = ({ axis }) => BASES[findRow(track.usage, { axis }).basis];
  const limit = (cost) => {
    const box = input(limitChoice(cost), `${cost.name}, ${cost.unit}`, {
      type: "number",
      min: 0,
      step: "any",
    });
    box.append(small(basis(cost)));
    return box;
  };
  const cell = (entry, { axis }) => {
    const used = findRow(track.usage, { system: entry.system, axis });
    return measuredCell(entry, used, usageText);
  };
  const head = ["System", ...costs.map((cost) => [cost.name, small(cost.unit), small(basis(cost))])];
  const row = (entry) => [systemLabel(entry), ...costs.map((cost) => cell(entry, cost))];
  const records = costs.flatMap(({ axis }) => where(track.usage, { axis }));
  return section(
    "The best system under your limits",
    findRow(costs, { key: "device" }) && helpText(`State on the device is ${STATE_MEANING}.`),
    controls(costs.map(limit)),
    live(() => bestWithinLimits(track, costs)),
    costs.length > 0 && table({ name: "Usage", head, row, items: track.entries, records }),
  );
}

// Filters the track's stored ranking by the limits, and describes the first system that is left.
function bestWithinLimits(track, costs) {
  const limits = costs.map((cost) => [cost, urlNumber(limitChoice(cost))]).filter(([, most]) => most != null);
  const breaches = ({ system }) => {
    const reasons = limits.map(([cost, most]) => {
      const [used, name] = [findRow(track.usage, { system, axis: cost.axis }), cost.name.toLowerCase()];
      if (!used) return `${name} not measured`;
      const varies = used.basis === "peak" && cost.unit !== "MB";
      return !isWithin(used, most) && `${name} ${varies ? "up to " : ""}${usageText(used)} ${cost.unit}`;
    });
    return compact(reasons).join(", ");
  };
  const rows = ranking(track);
  const fitting = rows.filter((row) => !breaches(row));
  const out = rows.filter(breaches).map((row) => `${row.system} (${breaches(row)})`);
  const best = fitting.length
    ? leaderText(track, fitting)
    : "No ranked system has a score and is within these limits.";
  return h(
    "p.verdict",
    { role: "status" },
    h("b", `${track.name}: `),
    best,
    out.length > 0 && ` Ruled out: ${shortList(out)}.`,
  );
}
