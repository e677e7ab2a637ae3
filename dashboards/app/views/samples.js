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
  ...["sample_id", "question", "options", "evidence", "window_held", "remembered", "notes"],
  ...["answer", "expected", "alternatives", "detail", "judge_reply", "trajectory"],
];
const RESULTS = { win: "won against", loss: "lost against" };

// Every word must occur somewhere in the sample. Words in double quotes must occur together.
function hasWords(sample, query) {
  const text = SEARCHED.map((name) => sample[name] ?? "")
    .join("\n")
    .toLowerCase();
  const terms = [...query.toLowerCase().matchAll(/["“]([^"”]*)["”]?|\S+/g)];
  return terms.every(([word, phrase]) => text.includes(phrase ?? word));
}

const FILTERS = {
  system: (sample, wanted) => sample.system === wanted,
  among: (sample, wanted) => wanted.includes(JSON.stringify(sample.system)),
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
  q: hasWords,
};

function applyFilters(samples, filters) {
  const active = Object.entries(FILTERS).filter(([name]) => filters[name]);
  return samples.filter((sample) => active.every(([name, test]) => test(sample, filters[name])));
}

// Keeps the samples that `versus` scored too, or with `result` only those won or lost against it.
// Each comes back with the rival's answer.
function pairedWith(samples, all, versus, result) {
  const merit = (sample) => (sample?.loss != null ? -sample.loss : (sample?.correct ?? null));
  const theirs = new Map(where(all, { system: versus }).map((sample) => [sampleKey(sample), sample]));
  return samples.flatMap((sample) => {
    const rival = theirs.get(sampleKey(sample));
    const [own, other] = [merit(sample), merit(rival)];
    if (own == null || other == null || rival === sample) return [];
    if ((result === "win" && own <= other) || (result === "loss" && own >= other)) return [];
    const { answer, correct, loss } = rival;
    return { ...sample, other: versus, other_answer: answer, other_correct: correct, other_loss: loss };
  });
}

async function samplesView(scope) {
  const all = scope.pick(await loadSamples(scope.run));
  if (!all.length) return emptyNote("This run has no samples.");
  if (state.has("sample")) {
    const opened = all.find((s) => s.system === state.get("of") && sampleKey(s) === state.get("sample"));
    if (opened) return sampleDetail(scope, opened, all);
    reject(
      "sample",
      `There is no sample ${state.get("sample")} of ${state.get("of") ?? "an unnamed system"} here.`,
    );
  }
  return [sampleControls(scope, all), live(() => sampleList(scope, all))];
}

const toSample = (sample) => ({ sample: sampleKey(sample), of: sample.system });
const entryOf = (scope, sample) => findRow(trackOfSample(scope, sample).entries, { system: sample.system });
const trackOfSample = (scope, sample) => findRow(scope.tracks, { key: trackKey(sample) });

function outcomeText(sample) {
  if (sample.loss != null) return `loss ${sample.loss.toFixed(3)} over ${plural(sample.tokens, "token")}`;
  if (sample.correct == null) return spaced(sample.status ?? "out of reach");
  return sample.correct ? "right" : `wrong: ${spaced(sample.failure)}`;
}

function rivalOutcome({ other_loss: loss, other_correct: correct }) {
  if (loss != null) return `loss ${loss.toFixed(3)}`;
  return correct ? "right" : "wrong";
}

const outcomeLabel = (sample) => h(sample.correct === false ? "span.wrong" : "span", outcomeText(sample));

function sampleList(scope, all) {
  const [from, to] = ["from", "to"].map((name) => urlNumber(name)?.toString());
  const filters = { ...Object.fromEntries(state), from, to };
  const { versus, result, metric } = filters;
  const matching = applyFilters(all, filters);
  const samples = versus ? pairedWith(matching, all, versus, result) : matching;
  const pages = Math.max(1, Math.ceil(samples.length / PAGE_SIZE));
  const page = Math.min(pages, Math.floor(urlNumber("page", 1) ?? 1));
  if (urlNumber("page", 1) > pages) reject("page", `The list has only ${plural(pages, "page")}.`);
  const scored = applyFilters(samples, { outcome: "scored" });
  const right = applyFilters(scored, { outcome: "right" });
  const against = Object.hasOwn(RESULTS, result) ? RESULTS[result] : "shared with";
  const shown = samples.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  const head = compact([
    "Question",
    "Outcome",
    "System",
    "Track",
    "Distance",
    "Answer",
    versus && `Answer of ${versus}`,
    "Expected",
  ]);
  const shortQuote = (text) => quote(truncate(text ?? "", 80));
  const rivalCell = (sample) => [shortQuote(sample.other_answer), small(rivalOutcome(sample))];
  const row = (sample) => {
    const track = trackOfSample(scope, sample);
    return [
      link(toSample(sample), truncate(sample.question ?? sample.sample_id, 140)),
      outcomeLabel(sample),
      systemLabel(entryOf(scope, sample)),
      [track.name, small(conditionAndKind(sample).join(", "))],
      sample.distance == null ? absent("–") : distanceText(track, sample.distance),
      shortQuote(sample.answer),
      ...(versus ? [rivalCell(sample)] : []),
      shortQuote(sample.expected),
    ];
  };
  const position = h("span", `Page ${page} of ${count(pages)}`);
  const pageLink = (label, number) =>
    number >= 1 && number <= pages && linkWith({ id: `page-${label}` }, { page: number }, label);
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
      samples.length < all.length && link(toSamples({}), "Show all"),
    ),
    samples.length > 0 && [
      table({ name: "Samples", head, row, records: samples, shown }),
      h("p.pages", pageLink("Previous", page - 1), position, pageLink("Next", page + 1)),
    ],
  ];
}
