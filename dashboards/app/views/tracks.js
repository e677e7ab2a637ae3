// The views Stability, Access, Utility and Benchmarks. A track's scores decide which figures it gets.

const TRACK_HELP = {
  stability: "Does it stay fluent as the stream grows? Lower is better.",
  access:
    "Can it name the value bound to a key? Twin accuracy needs the answer to follow the value in both " +
    "versions of the stream, which guessing rarely does.",
  utility: "Does an old fact decide a choice that does not ask for it?",
  answers: "Questions about dated conversations.",
  calls: "Does what the user said end up in a tool call’s arguments?",
  tasks:
    "Does an early fact still steer an agent’s last step? A task passes if its final state is right and no " +
    "rule was broken. The rates of notes count steps, each of which was also tried without its note.",
  order:
    "In which order did three marks come? With no reset between sequences, the distance is how long the " +
    "stream has run.",
  own_history: "Mem2ActBench, each task after only the histories that hold its sources.",
  pooled_history: "Mem2ActBench, every task after all the histories.",
  session_retrieval: "LongMemEval’s official metrics over whole conversations, with no token budget.",
  turn_retrieval: "LongMemEval’s official metrics over user turns, with no token budget.",
};

function tracksView(scope, view) {
  const tracks = where(scope.tracks, { view });
  if (!tracks.length)
    return emptyNote(`This run has no ${view === "benchmarks" ? "further benchmark" : `${view} track`}.`);
  const help = ({ track }) => Object.hasOwn(TRACK_HELP, track) && TRACK_HELP[track];
  const intervals = " Bands, whiskers and brackets are 95% intervals.";
  return tracks.map((track) =>
    section(
      track.name,
      helpText(help(track), intervals),
      termList(conditionTerms([track])),
      trackBody(track),
    ),
  );
}

// The slider stands right above the table that it changes.
function horizonSection(track) {
  const result = () => {
    const numbers = horizonNumbers(track);
    return [chanceWarning(track, numbers.records), table({ name: `${track.name} horizons`, ...numbers })];
  };
  return [h("h3", "Horizons", small(unitText(track))), controls(thresholdSliders([track])), live(result)];
}

function trackBody(track) {
  if (!track.scores.length) return emptyNote("No job of this track has a result.");
  const overall = track.scores.filter((row) => row.distance == null);
  const maps = compact(charted(track.entries).map((entry) => !track.pooled && heatMap(track, entry)));
  return [
    track.comparability.length > 0 && [h("h3", "Official protocol"), officialScores(track)],
    overall.length > 0 && [overallTable(track, overall), helpText(scorerNote(track, overall))],
    track.judge_agreement.length > 0 && agreementTable(track),
    track.horizons.length > 0 && horizonSection(track),
    live(() => (track.is_text ? grid(stabilityFigures(track)) : accuracyFigures(track, overall))),
    capacitySection(track),
    maps.length > 0 && [
      h("h3", "Accuracy by position and distance"),
      helpText("Position is where in the stream the fact was stated. Darker is more accurate."),
      h("div.grid.narrow", maps),
    ],
  ];
}

function stabilityFigures(track) {
  return distinct(track.scores, "condition").flatMap((condition) => {
    const rows = (metric) => where(track.scores, { condition, metric });
    const [reference] = distinct(rows("perplexity_ratio"), "reference");
    const titles = [
      ["perplexity_ratio", `Against ${reference} on the same tokens`],
      ["first_window_ratio", "Against its own first window, so the text’s drift is included"],
    ];
    const prefix = condition === "plain" ? "" : `${condition}: `;
    return titles.map(([metric, title]) => curveFigure(track, rows(metric), prefix + title));
  });
}

function accuracyFigures(track, overall) {
  const byDistance = track.scores.filter((row) => row.distance != null);
  const curves = byDistance.filter((row) => !isPosition(row) && !loadOf(track, row));
  const whole = headlineCondition(track);
  const kinds = where(overall, { metric: "accuracy" }).filter((row) => row.condition !== whole);
  // Where the kinds have scores over all distances, one chart compares them, in place of a curve each.
  const conditions = distinct(curves, "condition").filter((condition) => !findRow(kinds, { condition }));
  const main = findRow(track.horizons, { headline: true })?.metric ?? "accuracy";
  const metrics = (condition) => {
    const own = distinct(where(curves, { condition }), "metric");
    const shown = own.filter((metric) => !track.pooled || !own.includes(main) || metric === main);
    const wanted =
      condition === whole ? shown : shown.filter((metric) => metric !== "twin_accuracy" || metric === main);
    return wanted.sort((a, b) => (b === main) - (a === main));
  };
  const title = (condition, metric) =>
    capitalise(`${metricName(metric, track)} by distance`) +
    (condition === "plain" && whole === "plain" ? "" : `: ${condition}`);
  kinds.sort((a, b) => a.condition.localeCompare(b.condition));
  conditions.sort((a, b) => (b === whole) - (a === whole));
  const figuresOf = (condition) =>
    metrics(condition).map((metric) =>
      curveFigure(track, where(curves, { condition, metric }), title(condition, metric)),
    );
  const isHarder = (condition) =>
    track.benchmark === "threeh" && !CATALOG.headline_conditions.includes(condition);
  return [
    grid(
      conditionFigure(track, kinds, "Accuracy by kind of question"),
      conditions.filter((condition) => !isHarder(condition)).map(figuresOf),
    ),
    harderConditions(track, conditions.filter(isHarder).map(figuresOf)),
  ];
}

const MOST_COLUMNS = 6; // of systems; more get a row each
const BY_KIND = ["returned_rate", "acted_rate", "locomo_f1", "beam_score"]; // accuracy has a figure

function overallTable(track, overall) {
  const conditions = distinct(overall, "condition");
  const whole = headlineCondition(track);
  const mainConditions = conditions.includes(whole) ? [whole] : conditions;
  const order = [...METRIC_NAMES.keys()];
  const place = (metric) => (order.includes(metric) ? order.indexOf(metric) : order.length);
  const lines = mainConditions.flatMap((condition) => {
    const metrics = distinct(where(overall, { condition }), "metric");
    const kinds = (metric) =>
      BY_KIND.includes(metric) ? distinct(where(overall, { metric }), "condition") : [];
    return metrics
      .filter((metric) => metric !== "false_pass_rate")
      .sort((a, b) => place(a) - place(b))
      .flatMap((metric) => unique([condition, ...kinds(metric)]).map((condition) => ({ condition, metric })));
  });
  const cell = (line, entry) => {
    const score = findRow(overall, { ...line, system: entry.system });
    if (score) return estimateCell(score);
    // A system can run and still give a metric nothing to count, as one without notes does.
    const ran = entry.complete && where(overall, { condition: line.condition, system: entry.system }).length;
    return ran ? absent("not measured") : missingCell(entry);
  };
  const chanceOf = (line) => {
    const chance = where(overall, line).find((score) => score.chance != null && score.n > 0)?.chance;
    return chance == null ? absent("–") : percent(chance);
  };
  const nameOf = ({ condition, metric }) =>
    capitalise(metricName(metric, track)) + (condition === "plain" ? "" : `: ${condition}`);
  const about = { name: `${track.name} scores`, records: lines.flatMap((line) => where(overall, line)) };
  if (track.entries.length > MOST_COLUMNS) {
    const head = ["System", ...lines.map((line) => [nameOf(line), small("chance ", chanceOf(line))])];
    const row = (entry) => [systemLabel(entry), ...lines.map((line) => cell(line, entry))];
    return table({ ...about, head, row, items: track.entries });
  }
  const head = ["Metric", ...track.entries.map(systemLabel), "Chance"];
  const row = (line) => [nameOf(line), ...track.entries.map((entry) => cell(line, entry)), chanceOf(line)];
  return table({ ...about, head, row, items: lines });
}

// Says which scorer judged the answers, and what would pass without any memory.
function scorerNote(track, overall) {
  const rows = where(overall, { condition: headlineCondition(track) }).filter((row) => row.n > 0);
  const scorers = distinct(rows, "scorer").filter(Boolean);
  const [floor] = where(rows, { metric: "accuracy" }).sort((a, b) => b.n - a.n);
  // A kind of question that only asks for abstention has 100%.
  const higher = where(overall, { metric: "accuracy" })
    .filter((row) => row.always_abstain > floor?.always_abstain && row.always_abstain < 1)
    .map((row) => `, and ${percent(row.always_abstain)} on ${row.condition}`);
  return compact([
    scorers.length > 0 && `Scorer: ${scorers.join(", ")}.`,
    where(rows, { metric: "false_pass_rate" }).map(
      (row) =>
        `It passes ${percent(row.value)} of the wrong answers put to it for ${plural(row.n, "question")}.`,
    ),
    floor?.always_abstain != null &&
      `Always abstaining would earn ${percent(floor.always_abstain)}${unique(higher).join("")}.`,
  ]).join(" ");
}

function agreementTable(track) {
  const row = (record) => {
    const linked = (number, outcome) => link(samplesOf(record, { outcome }), count(number));
    return [
      systemLabel(findRow(track.entries, { system: record.system })),
      record.n ? [percent(record.agreement), small(`n = ${count(record.n)}`)] : absent("no verdicts"),
      linked(record.judge_only, "judge_only"),
      linked(record.offline_only, "offline_only"),
      linked(record.unscored, "unscored"),
    ];
  };
  const head = ["System", "They agree", "Only the judge passes", "Only the judge fails", "No verdict"];
  return [
    h("h3", "The judge against the offline scorer"),
    helpText("The scores above are the judge’s. Each sample shows its reply."),
    table({ name: `${track.name} judge agreement`, head, row, records: track.judge_agreement }),
  ];
}
