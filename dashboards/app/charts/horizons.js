// Draws the horizons at the reader's threshold, which it looks up in the `horizon_steps` view.

const thresholdName = (track) => (track.is_text ? "tolerance" : "threshold");
const thresholdOf = (track) =>
  (track.is_text ? urlNumber("tolerance", 1) : urlNumber("threshold", 0, 1)) ?? track.threshold;

function horizonsOf(track) {
  const threshold = thresholdOf(track);
  // A curve's steps run from the loosest threshold to the strictest. The last is infinite, and null in JSON.
  const covers = (step) =>
    step.threshold == null || (track.is_text ? step.threshold <= threshold : step.threshold >= threshold);
  return track.horizons.map((row) => {
    const { system, condition, metric } = row;
    return { ...row, ...where(track.horizon_steps, { system, condition, metric }).find(covers), threshold };
  });
}

// Returns a horizon, its interval and its n, as text.
function horizonTexts(track, row) {
  const { system, condition, metric, status, horizon } = row;
  if (status === "missing") return ["missing", "", ""];
  const n = `${countText({ metric, n: row.n })} a point`;
  if (status === "not_measurable") return ["not measurable", "", `ceiling ${finePercent(row.ceiling)}; ${n}`];
  const interval = ` [${decimal(row.low)}, ${row.high == null ? "∞" : decimal(row.high)}]`;
  if (horizon !== 0) return [(status === "at_least" ? "≥ " : "") + distanceText(track, horizon), interval, n];
  const [nearest] = sortedValues(where(track.scores, { system, condition, metric }), "distance");
  return [`< ${distanceText(track, nearest)}`, interval, n];
}

function horizonCell(track, row) {
  const [reach, interval, n] = horizonTexts(track, row);
  if (row.status === "missing") return missingTag();
  const value = row.horizon == null ? absent(reach) : h("b", reach);
  return [
    link(samplesOf(row), value, interval),
    tags(isGuessable(row) ? ["threshold ≤ chance"] : []),
    small(n),
  ];
}

const isGuessable = (row) => row.horizon != null && row.chance != null && row.threshold <= row.chance;

function chanceWarning(track, rows) {
  const row = rows.find(isGuessable);
  if (!row) return null;
  const guessing = `Guessing earns ${percent(row.chance)} ${metricName(row.metric)} on ${track.name}`;
  const level = levelText(track, row.threshold);
  return h("p.problems", `${guessing}, so at a threshold of ${level} a horizon says nothing of memory.`);
}

// A horizon of 0 means that the nearest distance failed, so an export also has it in words.
const withReading = (track, row) => ({ ...row, reading: horizonTexts(track, row)[0] });

const levelText = (track, level) => (track.is_text ? decimal(level) : `${decimal(100 * level)}%`);
const criterion = (track, row) =>
  `${metricName(row.metric)} ${track.is_text ? "≤" : "≥"} ${levelText(track, row.threshold)}`;

function thresholdSliders(tracks) {
  return unique(tracks.map(thresholdName)).map((name) => {
    const own = tracks.filter((track) => thresholdName(track) === name);
    const [track] = own;
    const value = thresholdOf(track);
    const range = track.is_text ? { min: 1, max: Math.max(2, value) } : { min: 0, max: 1 };
    const label = track.is_text ? "Perplexity tolerance" : "Accuracy threshold";
    const slider = input(name, label, {
      id: `set-${name}-${track.key}`,
      type: "range",
      ...range,
      step: 0.01,
      value,
    });
    const reading = live(() => [
      h("output", unique(own.map((each) => levelText(each, thresholdOf(each)))).join(", ")),
      state.has(name) && [" ", link({ [name]: null }, "reset")],
    ]);
    return h("div.slider", slider, reading);
  });
}

function horizonBars(track) {
  const headlines = horizonsOf(track).filter((row) => row.headline);
  const rows = charted(track.entries).flatMap(({ system }) => where(headlines, { system }));
  const distances = sortedValues(
    where(track.scores, { condition: headlineCondition(track) }),
    "distance",
  ).filter(Boolean);
  if (!rows.length || !distances.length) return null;
  const x = distanceAxis(track, distances, "horizon, log scale");
  const [start, stop] = [Math.min(...distances) / 2, Math.max(...distances) * 1.6];
  const traces = rows.flatMap((row, y) => {
    if (row.horizon == null) return [];
    const { colour } = styleOf(row);
    const [reach, low, high] = [row.horizon, row.low, row.high ?? stop].map((at) => Math.max(at, start));
    const text = hover(systemText(row), horizonTexts(track, row).slice(0, 2).join(""), criterion(track, row));
    const ends = ["line-ns-open", row.high == null ? "arrow-right" : "line-ns-open"];
    const marker = { symbol: ends, color: GUIDE_COLOUR, size: 8 };
    const bar = { mode: "lines", line: { color: colour, width: 13 }, opacity: row.ranked ? 0.5 : 0.18 };
    const whisker = { mode: "lines+markers", line: { color: GUIDE_COLOUR, width: 1.2 }, marker };
    return [
      { x: [start, reach], y: [y, y], ...bar },
      { x: [low, high], y: [y, y], ...whisker },
      markers(row, [{ x: reach, y, text, target: samplesOf(row) }], { size: 11 }),
    ];
  });
  const label = (row) =>
    `${escapeHtml(shortName(row.system, rows))}: <b>${escapeHtml(horizonTexts(track, row)[0])}</b>`;
  const labels = rows.map((row) => `${label(row)} <i>${flagsOf(row).join(", ")}</i>`);
  const counts = sortedValues(rows, "n");
  const n = counts.length ? `; ${countText({ metric: rows[0].metric, n: counts[0] })} a point or more` : "";
  return figure({
    title: `${track.name} horizon`,
    note: criterion(track, rows[0]) + n,
    traces,
    ...labelledRows(labels),
    x: { ...x, range: [Math.log10(start), Math.log10(stop)] },
    numbers: () => horizonNumbers(track),
  });
}

function horizonNumbers(track) {
  const all = horizonsOf(track).map((row) => withReading(track, row));
  const main = all.find((row) => row.headline)?.metric ?? "accuracy";
  const shown = all.filter((row) => row.condition === headlineCondition(track) || row.metric === main);
  shown.sort((a, b) => b.headline - a.headline);
  const kinds = [...new Map(shown.map((row) => [`${row.condition}/${row.metric}`, row])).values()];
  const heading = (row) => [row.condition, small(criterion(track, row))];
  const columns = kinds.map((row) => [heading(row), { condition: row.condition, metric: row.metric }]);
  return bySystem(track.entries, shown, columns, (row) => horizonCell(track, row));
}
