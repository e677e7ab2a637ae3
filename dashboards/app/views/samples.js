// The Samples view: the samples behind any number, to filter and search.

const PAGE_SIZE = 40;
const OUTCOMES = new Map([
  ["right", (sample) => sample.correct === true],
  ["wrong", (sample) => sample.correct === false],
  ["scored", (sample) => sample.correct != null],
  ["unscored", (sample) => sample.correct == null && sample.loss == null],
  ["abstain", (sample) => sample.abstain === true],
  ["judge_only", (sample) => sample.correct === true && sample.offline_correct === false],
  ["offline_only", (sample) => sample.correct === false && sample.offline_correct === true],
]);
const stageOf = (sample) => sample.evidence_stage ?? "unknown";
// The scores of a kind of question are stored as a condition of this name.
const kindName = ({ kind }) => (CATALOG.headline_conditions.includes(kind) ? `type ${kind}` : kind);
const conditionAndKind = (sample) => compact([sample.condition !== "plain" && sample.condition, sample.kind]);
const sampleKey = (sample) =>
  JSON.stringify([sample.benchmark, sample.track, sample.condition, sample.sample_id]);
const SEARCHED = [
  "sample_id",
  "question",
  "evidence",
  "notes",
  "answer",
  "expected",
  "detail",
  "judge_reply",
];

const FILTERS = {
  system: (sample, wanted) => sample.system === wanted,
  track: (sample, wanted) => trackKey(sample) === wanted,
  condition: (sample, wanted) =>
    wanted === POOLED
      ? CATALOG.headline_conditions.includes(sample.condition)
      : sample.condition === wanted || kindName(sample) === wanted,
  distance: (sample, wanted) => sample.distance === Number(wanted),
  outcome: (sample, wanted) => OUTCOMES.get(wanted)?.(sample),
  failure: (sample, wanted) => sample.failure === wanted,
  stage: (sample, wanted) => stageOf(sample) === wanted,
  metric: (sample, wanted) => sample.metric_values?.[sample.metric_names.indexOf(wanted)] != null,
  from: (sample, wanted) => sample.position != null && sample.position >= Number(wanted),
  to: (sample, wanted) => sample.position != null && sample.position < Number(wanted),
  q: (sample, wanted) => SEARCHED.some((name) => sample[name]?.toLowerCase().includes(wanted.toLowerCase())),
};

function applyFilters(samples, filters) {
  const active = Object.entries(FILTERS).filter(([name]) => filters[name]);
  return samples.filter((sample) => active.every(([name, test]) => test(sample, filters[name])));
}

// Keeps the samples that `versus` scored too, or with `result` only those won or lost against it.
function pairedWith(samples, all, versus, result) {
  const merit = (sample) => (sample?.loss != null ? -sample.loss : (sample?.correct ?? null));
  const theirs = new Map(where(all, { system: versus }).map((sample) => [sampleKey(sample), sample]));
  return samples.filter((sample) => {
    const [own, other] = [merit(sample), merit(theirs.get(sampleKey(sample)))];
    if (own == null || other == null) return false;
    return { win: own > other, loss: own < other }[result] ?? true;
  });
}

async function samplesView(scope) {
  const all = scope.pick(await loadSamples(scope.run));
  if (!all.length) return emptyNote("This run has no samples.");
  const opened =
    state.has("sample") &&
    all.find((s) => s.system === state.get("of") && sampleKey(s) === state.get("sample"));
  if (opened) return sampleDetail(scope, opened, all);
  const inTrack = applyFilters(all, { track: state.get("track") });
  const filter = (name, label, options) => {
    const current = state.get(name);
    const items = optionPairs(options);
    if (current != null && !items.some(([value]) => value === current)) items.push([current, current]);
    return select(name, label, [[null, "any"], ...items], current, { page: null });
  };
  const worded = (names) => names.filter(Boolean).map((name) => [name, spaced(name)]);
  const distanceOption = (value) => [String(value), distanceText(scope.tracks[0], value)];
  const conditions = unique(inTrack.flatMap((sample) => [sample.condition, kindName(sample)]));
  if (conditions.includes("paraphrase")) conditions.unshift(POOLED);
  const outcomeNames = {
    abstain: "should abstain",
    judge_only: "only the judge passes",
    offline_only: "only the judge fails",
  };
  const judged = (name) => !name.endsWith("_only") || scope.judge_agreement.length > 0;
  const outcomes = [...OUTCOMES.keys()].filter(judged).map((name) => [name, outcomeNames[name] ?? name]);
  return [
    controls(
      filter("system", "System", distinct(scope.systems, "system")),
      filter("track", "Track", trackOptions(scope.tracks)),
      filter("condition", "Condition or kind", conditions.filter(Boolean)),
      filter("distance", "Distance", sortedValues(inTrack, "distance").map(distanceOption)),
      filter("outcome", "Outcome", outcomes),
      filter("failure", "Cause", worded(distinct(all, "failure"))),
      filter("stage", "Evidence", worded(unique(all.map(stageOf)))),
      input("q", "Search", { type: "search" }, { page: null }),
    ),
    live(() => sampleList(scope, all)),
  ];
}

const sampleUrl = (sample) => urlWith({ sample: sampleKey(sample), of: sample.system });
const entryOf = (scope, sample) => findRow(trackOfSample(scope, sample).entries, { system: sample.system });
const trackOfSample = (scope, sample) => findRow(scope.tracks, { key: trackKey(sample) });

function outcomeText(sample) {
  if (sample.loss != null) return `loss ${sample.loss.toFixed(3)} over ${plural(sample.tokens, "token")}`;
  if (sample.correct == null) return spaced(sample.status ?? "out of reach");
  return sample.correct ? "right" : `wrong: ${spaced(sample.failure)}`;
}

const outcomeLabel = (sample) => h(sample.correct === false ? "span.wrong" : "span", outcomeText(sample));

function sampleList(scope, all) {
  const { versus, result, from, to, metric } = Object.fromEntries(state);
  const matching = applyFilters(all, Object.fromEntries(state));
  const samples = versus ? pairedWith(matching, all, versus, result) : matching;
  const pages = Math.max(1, Math.ceil(samples.length / PAGE_SIZE));
  const page = Math.min(pages, Math.max(1, Math.floor(urlNumber("page") ?? 1)));
  const scored = applyFilters(samples, { outcome: "scored" });
  const right = applyFilters(scored, { outcome: "right" });
  const against = { win: "won against", loss: "lost against" }[result] ?? "shared with";
  const shown = samples.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  const head = ["Question", "Outcome", "System", "Track", "Distance", "Answer", "Expected"];
  const row = (sample) => {
    const track = trackOfSample(scope, sample);
    return [
      link(sampleUrl(sample), truncate(sample.question ?? sample.sample_id, 140)),
      outcomeLabel(sample),
      systemLabel(entryOf(scope, sample)),
      [track.name, small(conditionAndKind(sample).join(", "))],
      sample.distance == null ? absent("–") : distanceText(track, sample.distance),
      ...[sample.answer, sample.expected].map((text) => quote(truncate(text ?? "", 80))),
    ];
  };
  const position = h("span", `Page ${page} of ${count(pages)}`);
  const pageLink = (label, number) =>
    number >= 1 && number <= pages && h("a", { href: urlWith({ page: number }), id: `page-${label}` }, label);
  return [
    h(
      "p",
      { role: "status" },
      h("b", plural(samples.length, "sample")),
      metric && ` that count towards “${metricName(metric)}”`,
      versus && ` ${against} ${versus}`,
      from && to && ` with the fact between tokens ${from} and ${to}`,
      scored.length > 0 && `; ${count(right.length)} of ${count(scored.length)} scored answers are right`,
      ". ",
      samples.length < all.length && link(viewUrl("samples"), "Show all"),
    ),
    samples.length > 0 && [
      table({ name: "Samples", head, row, records: samples, shown }),
      h("p.pages", pageLink("Previous", page - 1), position, pageLink("Next", page + 1)),
    ],
  ];
}
