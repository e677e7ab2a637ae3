// The Samples view's controls. Every filter that a link can set has one.

const OUTCOME_NAMES = {
  abstain: "should abstain",
  judge_only: "only the judge passes",
  offline_only: "only the judge fails",
};

function sampleControls(scope, all) {
  const inTrack = applyFilters(all, { track: state.get("track") });
  const systems = distinct(scope.systems, "system");
  const among = state.has("among")
    ? systems.filter((system) => FILTERS.among({ system }, state.get("among")))
    : [];
  const worded = (names) => names.filter(Boolean).map((name) => [name, spaced(name)]);
  const distanceOption = (value) => [String(value), distanceText(scope.tracks[0], value)];
  const conditions = unique(inTrack.flatMap((sample) => [sample.condition, kindName(sample)]));
  if (conditions.includes("paraphrase") || state.get("condition") === POOLED) conditions.unshift(POOLED);
  const judged = (name) => !name.endsWith("_only") || scope.judge_agreement.length > 0;
  const outcomes = [...OUTCOMES.keys()].filter(judged).map((name) => [name, OUTCOME_NAMES[name] ?? name]);
  const metrics = unique(inTrack.flatMap((sample) => sample.metric_names ?? []));
  const hasPositions = state.has("from") || state.has("to") || inTrack.some((s) => s.position != null);
  const position = (name, label) => input(name, label, { type: "number", min: 0 }, { page: null });
  return controls(
    sampleFilter("system", "System", systems, { among: null }),
    sampleFilter(
      "among",
      "Systems at the point",
      among.length ? [[state.get("among"), shortList(among)]] : [],
    ),
    sampleFilter("track", "Track", trackOptions(scope.tracks)),
    sampleFilter("condition", "Condition or kind", conditions.filter(Boolean)),
    sampleFilter("distance", "Distance", sortedValues(inTrack, "distance").map(distanceOption)),
    sampleFilter("outcome", "Outcome", outcomes),
    sampleFilter("failure", "Cause", worded(distinct(all, "failure"))),
    sampleFilter("stage", "Evidence", worded(unique(all.map(stageOf)))),
    sampleFilter(
      "metric",
      "Counts towards",
      metrics.map((name) => [name, metricName(name)]),
    ),
    hasPositions && [position("from", "Fact from token"), position("to", "Fact before token")],
    sampleFilter("versus", "Compare with", systems.length > 1 ? systems : [], { result: null }),
    sampleFilter(
      "result",
      "Result",
      state.has("versus")
        ? [
            ["win", "won"],
            ["loss", "lost"],
          ]
        : [],
    ),
    input("q", "Search", { type: "search" }, { page: null }),
  );
}

// A filter without options is left out, unless a link has set it.
function sampleFilter(name, label, options, also = {}) {
  const [current, items] = [state.get(name) || null, optionPairs(options)];
  const isSame = (value) => value === current || (name === "distance" && Number(value) === Number(current));
  const known = items.find(([value]) => current != null && isSame(value));
  if (current != null && !known) {
    const isUnused = name === "result" && !state.has("versus");
    reject(
      name,
      isUnused ? "A result needs a system to compare with." : `No sample here matches ${name}=${current}.`,
    );
    items.push([current, current]);
  }
  return (
    items.length > 0 &&
    select(name, label, [[null, "any"], ...items], known?.[0] ?? current, { page: null, ...also })
  );
}
