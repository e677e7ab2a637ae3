// The samples behind any number, to filter and search.

const PAGE = 40;
const OUTCOMES = new Map([
  ["right", (sample) => sample.correct === true],
  ["wrong", (sample) => sample.correct === false],
  ["scored", (sample) => sample.correct != null],
  ["unscored", (sample) => sample.correct == null && sample.loss == null],
  ["abstain", (sample) => sample.abstain === true],
]);
const stageOf = (sample) => sample.evidence_stage ?? "unknown";
// A kind has scores of its own under the name of a condition.
const kindName = (sample) => (sample.kind === "plain" ? "type plain" : sample.kind);
const sampleKey = (sample) =>
  JSON.stringify([sample.benchmark, sample.track, sample.condition, sample.sample_id]);
const SEARCHED = ["sample_id", "question", "evidence", "notes", "answer", "expected", "detail"];

const FILTERS = {
  system: (wanted) => (sample) => sample.system === wanted,
  track: (wanted) => (sample) => trackKey(sample) === wanted,
  condition: (wanted) => (sample) => sample.condition === wanted || kindName(sample) === wanted,
  distance: (wanted) => (sample) => sample.distance === Number(wanted),
  outcome: (wanted) => OUTCOMES.get(wanted) ?? (() => false),
  failure: (wanted) => (sample) => sample.failure === wanted,
  stage: (wanted) => (sample) => stageOf(sample) === wanted,
  metric: (wanted) => (sample) => sample.metric_values?.[sample.metric_names.indexOf(wanted)] != null,
  from: (wanted) => (sample) => sample.position != null && sample.position >= Number(wanted),
  to: (wanted) => (sample) => sample.position != null && sample.position < Number(wanted),
  q(wanted) {
    const text = wanted.toLowerCase();
    return (sample) => SEARCHED.some((name) => sample[name]?.toLowerCase().includes(text));
  },
};

function filtered(samples, filters) {
  const tests = Object.keys(FILTERS)
    .filter((name) => filters[name])
    .map((name) => FILTERS[name](filters[name]));
  return samples.filter((sample) => tests.every((test) => test(sample)));
}

// Those that another system scored too, or only the ones that were won or lost against it.
function heldAgainst(samples, all, versus, result) {
  const merit = (sample) => (sample?.loss != null ? -sample.loss : (sample?.correct ?? null));
  const theirs = new Map(where(all, { system: versus }).map((sample) => [sampleKey(sample), sample]));
  return samples.filter((sample) => {
    const [own, other] = [merit(sample), merit(theirs.get(sampleKey(sample)))];
    return (
      own != null &&
      other != null &&
      (result === "win" ? own > other : result === "loss" ? own < other : true)
    );
  });
}

async function samplesView(scope) {
  const all = scope.pick(await samplesOf(scope.run));
  if (!all.length) return nothing("This run has no samples.");
  const opened =
    state.has("sample") &&
    all.find((s) => s.system === state.get("of") && sampleKey(s) === state.get("sample"));
  if (opened) return sampleDetail(scope, opened, all);
  const inTrack = filtered(all, { track: state.get("track") });
  const filter = (name, label, options) => {
    const current = state.get(name);
    const items = options.map((option) => (Array.isArray(option) ? option : [option, option]));
    if (current != null && !items.some(([value]) => value === current)) items.push([current, current]);
    return select(name, label, [[null, "any"], ...items], current, (value) =>
      go(here({ [name]: value, page: null })),
    );
  };
  const worded = (names) => names.filter(Boolean).map((name) => [name, words(name)]);
  const distances = ascending(column(inTrack, "distance").filter((distance) => distance != null));
  const outcomes = [...OUTCOMES.keys()].map((name) => [name, name === "abstain" ? "should abstain" : name]);
  return [
    controls(
      filter("system", "System", column(scope.systems, "system")),
      filter(
        "track",
        "Track",
        scope.tracks.map((track) => [track.key, track.name]),
      ),
      filter(
        "condition",
        "Condition or kind",
        unique(inTrack.flatMap((s) => [s.condition, kindName(s)])).filter(Boolean),
      ),
      filter(
        "distance",
        "Distance",
        distances.map((distance) => [String(distance), distanceText(scope.tracks[0], distance)]),
      ),
      filter("outcome", "Outcome", outcomes),
      filter("failure", "Cause", worded(column(all, "failure"))),
      filter("stage", "Evidence", worded(unique(all.map(stageOf)))),
      input("q", "Search", { type: "search" }, { page: null }),
    ),
    live(() => sampleList(scope, all)),
  ];
}

const sampleAddress = (sample) => here({ sample: sampleKey(sample), of: sample.system });
const entryOf = (scope, sample) => where(trackOfSample(scope, sample).entries, { system: sample.system })[0];
const trackOfSample = (scope, sample) => scope.tracks.find((track) => track.key === trackKey(sample));

function outcomeText(sample) {
  if (sample.loss != null) return `loss ${sample.loss.toFixed(3)} over ${plural(sample.tokens, "token")}`;
  if (sample.correct == null) return sample.status ?? "out of reach";
  return sample.correct ? "right" : `wrong: ${words(sample.failure)}`;
}

const outcomeLabel = (sample) =>
  h(sample.correct === false ? "span.wrong" : "span", null, outcomeText(sample));

function sampleList(scope, all) {
  const { versus, result, from, to, metric } = Object.fromEntries(state);
  const matching = filtered(all, Object.fromEntries(state));
  const samples = versus ? heldAgainst(matching, all, versus, result) : matching;
  const pages = Math.max(1, Math.ceil(samples.length / PAGE));
  const page = Math.min(pages, Math.max(1, Math.floor(numberIn("page") ?? 1)));
  const scored = filtered(samples, { outcome: "scored" });
  const right = filtered(scored, { outcome: "right" });
  const against = { win: "won against", loss: "lost against" }[result] ?? "shared with";
  const row = (sample) => {
    const track = trackOfSample(scope, sample);
    const place = present([sample.condition !== "plain" && sample.condition, sample.kind]).join(", ");
    return [
      link(sampleAddress(sample), clipped(sample.question ?? sample.sample_id, 140)),
      outcomeLabel(sample),
      systemLabel(entryOf(scope, sample)),
      [track.name, small(place)],
      sample.distance == null ? absent("–") : distanceText(track, sample.distance),
      ...[sample.answer, sample.expected].map((text) => h("span.quote", null, clipped(text ?? "", 80))),
    ];
  };
  const turn = (label, number) =>
    number >= 1 && number <= pages && h("a", { href: here({ page: number }), id: `page-${label}` }, label);
  return [
    h(
      "p",
      { role: "status" },
      h("b", null, plural(samples.length, "sample")),
      metric && ` that count towards “${metricName(metric)}”`,
      versus && ` ${against} ${versus}`,
      from && to && ` with the fact between tokens ${from} and ${to}`,
      scored.length > 0 && `; ${count(right.length)} of ${count(scored.length)} scored answers are right`,
      ". ",
      samples.length < all.length && link(address("samples"), "Show all"),
    ),
    samples.length > 0 && [
      table({
        name: "Samples",
        head: ["Question", "Outcome", "System", "Track", "Distance", "Answer", "Expected"],
        rows: samples.slice((page - 1) * PAGE, page * PAGE).map(row),
        allRows: () => samples.map(row),
        records: samples,
      }),
      h(
        "p.pages",
        null,
        turn("Previous", page - 1),
        h("span", null, `Page ${page} of ${count(pages)}`),
        turn("Next", page + 1),
      ),
    ],
  ];
}
