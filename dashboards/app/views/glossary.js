// Says what a run's systems are, and what the page's terms mean. It lists only those that the run uses.

const STATE_MEANING =
  "what a system keeps on the GPU or CPU between tokens, such as its KV cache, without the model’s weights and working memory";
const MAIN_CONDITIONS = new Map([
  ["plain", "the question repeats the words of the fact"],
  ["paraphrase", "the question asks for the fact in other words"],
]);

const termList = (terms) =>
  h(
    "ul.terms",
    terms.map(([term, meaning]) => listItem(h("b", term), `: ${meaning}.`)),
  );

function conditionTerms(tracks) {
  const scores = tracks
    .filter((track) => track.benchmark === "threeh" && !track.is_text)
    .flatMap((t) => t.scores);
  return [...MAIN_CONDITIONS].filter(([condition]) => findRow(scores, { condition }));
}

function termsOf(scope) {
  const [job] = scope.jobs;
  const hasRole = (role) => findRow(scope.systems, { role });
  const hasMetric = (metric) => findRow(scope.scores, { metric });
  const terms = [
    [
      "ThreeH",
      "a benchmark of long streams. Stability asks whether the model stays fluent, Access whether it can recall an old fact, and Utility whether it acts on one",
      findRow(scope.tracks, { benchmark: "threeh" }),
    ],
    ["W", `the window, here ${count(job.window)} tokens: the most that the model attends to at once`, true],
    ["u", `the unit of distance, here ${count(job.distance_unit)} tokens`, job.distance_unit !== job.window],
    ["Distance", "how many tokens lie between a fact and the question about it", scope.horizons.length],
    [
      "Budget",
      "what every ranked system may use: W, the tokens of notes that it may read for a question, and the size of its stores",
      true,
    ],
    [
      "Reference",
      "a system that ignores the budget, to show what is possible. It is not ranked",
      hasRole("reference"),
    ],
    ["Control", "a system that checks the benchmark itself. It is not ranked", hasRole("control")],
    [
      "Perplexity ratio",
      "how hard the model finds the text, against recompute on the same tokens. At 1 they are equally fluent, and lower is better",
      hasMetric("perplexity_ratio"),
    ],
    [
      "Twin accuracy",
      "each fact is planted in two copies of a stream, with different values. A pair counts only if both answers are right, which guessing rarely achieves",
      hasMetric("twin_accuracy"),
    ],
    ["State on the device", STATE_MEANING, scope.costs.some((entry) => entry.device_bytes != null)],
    ["External memory", "what its stores hold outside the model", true],
  ];
  return [...terms.filter(([, , isUsed]) => isUsed), ...conditionTerms(scope.tracks)];
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function glossary(scope) {
  const systems = scope.systems.map((entry) => {
    const { description } = findRow(scope.all.descriptions, { system: entry.system });
    return description && listItem(systemLabel(entry), " ", withCode(description));
  });
  const unrecorded = helpText(
    "This run did not record what they are. ",
    h("code", "memhorizon systems"),
    " describes each.",
  );
  const columns = [
    h("div", h("h3", "The systems"), systems.some(Boolean) ? h("ul.terms.systems", systems) : unrecorded),
    h("div", h("h3", "The terms"), termList(termsOf(scope))),
  ];
  return section("What the names mean", h("div.glossary", grid(columns)));
}
