// The Overview of a run of `pick`: its stored decision, and how the candidates were dropped.

const STATUS_NAMES = new Map(Object.entries(CATALOG.status_names));
const UNSETTLED = { running: "In progress", too_few_samples: "Not settled", rival_failed: "Not settled" };
const CANDIDATE_COSTS = [
  ["bytes", "Holds", "at most", bytes],
  ["cost_per_1000", "Money", "for 1,000 questions", significant],
  ["latency_ms", "Latency", "median", milliseconds],
  ["endpoint_tokens", "Endpoint", "tokens a question", count],
  ["note_tokens", "Notes", "tokens a question", count],
  ["memory_model_tokens", "Memory model", "tokens a question", count],
  ["embedded_tokens", "Embedding", "tokens a question", count],
];

const statusName = ({ status }, outcome) =>
  status === "picked" && outcome !== "settled" ? "safest" : (STATUS_NAMES.get(status) ?? spaced(status));
const isDropped = (candidate) => !["picked", "undecided"].includes(candidate.status);

// The scorecard and the paired tests are left out, since they do not allow for a look after each round.
function decisionOverview(scope) {
  const { decision } = scope;
  const { candidates, pick_rounds: rounds } = scope.all;
  return [
    decisionBox(decision),
    section(
      "How the candidates were dropped",
      helpText(
        "All candidates get the same questions, in rounds. One is dropped when it is surely behind, or shown to be no ",
        `better. Your margin is ${decimal(100 * decision.margin)} points of accuracy: a smaller gap does not matter, and cost decides.`,
      ),
      systemChooser(scope),
      roundsFigure(candidates, rounds) ?? emptyNote("No round has ended."),
    ),
    section(
      "Candidates",
      helpText(
        "Accuracies rest on different numbers of questions, so compare by the gap, which counts only the questions ",
        "that both were asked. Its interval, in brackets, allows for a look after every round.",
      ),
      candidateTable(decision, candidates),
    ),
    failureSection(scope),
    glossary(scope),
  ];
}

function decisionBox({ outcome, headline, reason, details, limits, command }) {
  const settled = outcome === "settled";
  const use = settled
    ? "This serves it:"
    : "This serves that one, which is not yet shown to be safe to ship:";
  return h(
    settled ? "div.verdict.decision" : "div.verdict.decision.unsettled",
    Object.hasOwn(UNSETTLED, outcome) && badTag(UNSETTLED[outcome]),
    h("h2", headline),
    h("p", reason),
    h("p.limits", h("b", "Your limits: "), limits),
    h(
      "ul",
      details.map((line) => listItem(line)),
    ),
    command && [h("p", use), commandBlock(command)],
  );
}

function commandBlock(command) {
  const code = h("code", command);
  const onclick = async ({ currentTarget: button }) => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A frame, or a page that another machine serves without TLS, has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
  };
  return h("div.command", h("pre", code), h("button", { onclick }, "Copy"));
}

function roundsFigure(candidates, rounds) {
  const played = entriesIn(candidates, rounds);
  if (!played.length) return null;
  const entryOfCandidate = ({ system }) => ({ system, role: "system", ranked: true });
  const traces = played.map((candidate) => {
    const own = where(rounds, { system: candidate.system }).sort((a, b) => a.round - b.round);
    const isEnd = (row) => row === own.at(-1) && isDropped(candidate);
    const points = own.map((row) => ({
      x: row.asked,
      y: row.accuracy,
      target: toSamples({ system: row.system }),
      text: hover(
        row.system,
        `${percent(row.accuracy)} after round ${row.round}`,
        isEnd(row) && candidate.why,
      ),
    }));
    const trace = markers(entryOfCandidate(candidate), points, { joined: true });
    trace.marker.symbol = own.map((row) => (isEnd(row) ? "x" : trace.marker.symbol));
    trace.marker.size = own.map((row) => (isEnd(row) ? 12 : 8));
    trace.marker.opacity = 1;
    return isCharted(candidate) ? trace : faded(trace);
  });
  const asked = sortedValues(rounds, "asked");
  const numbers = sortedValues(rounds, "round");
  const cell = (system, round) => {
    const row = findRow(rounds, { system, round });
    return row ? [percent(row.accuracy), small(`n = ${count(row.asked)}`)] : absent("not asked");
  };
  return figure({
    title: "Accuracy as the questions came in",
    note: "A line ends where its candidate stopped, with × if it was dropped.",
    traces,
    height: 340,
    legend: [
      ...systemKeys(charted(played).map(entryOfCandidate)),
      ...fadedKey(played.length - charted(played).length),
    ],
    x: {
      title: "questions asked",
      range: [0, 1.04 * asked.at(-1)],
      ...(asked.length <= 8 && { tickvals: [0, ...asked] }),
    },
    y: shareAxis("accuracy so far"),
    numbers: () => ({
      head: ["Candidate", ...numbers.map((round) => `Round ${round}`)],
      items: played,
      row: ({ system }) => [system, ...numbers.map((round) => cell(system, round))],
      records: rounds,
    }),
  });
}

function candidateTable(decision, candidates) {
  const costs = CANDIDATE_COSTS.filter(([name]) => candidates.some((each) => each[name] > 0));
  const label = ({ system }) =>
    STYLES.has(system) ? systemLabel({ system, ranked: true }) : h("span.system", system);
  const gap = ({ gap: difference, low, high }) => {
    if (difference == null) return absent("–");
    const [, size, interval] = differenceText({ difference, low, high }).match(/^(.*points) ?(.*)$/);
    return [size, small(interval)];
  };
  const row = (each) => [
    label(each),
    [
      h(each.status === "picked" ? "b" : "span", statusName(each, decision.outcome)),
      each.why && small(each.why),
    ],
    each.accuracy == null
      ? absent("not measured")
      : [
          link(toSamples({ system: each.system }), percent(each.accuracy)),
          small(plural(each.questions, "question")),
        ],
    gap(each),
    ...costs.map(([name, , , format]) => (each[name] == null ? absent("not measured") : format(each[name]))),
  ];
  const against = decision.outcome === "settled" ? "Against the pick" : "Against the leader";
  const head = [
    "Candidate",
    "Outcome",
    "Accuracy",
    against,
    ...costs.map(([, name, unit]) => [name, small(unit)]),
  ];
  return table({ name: "Candidates", head, row, records: candidates });
}

// The other views treat a pick as any run.
function pickNotice(scope, view) {
  if (!scope.decision || view === "overview") return null;
  return h(
    "p.notice",
    "In this run of pick, dropped candidates answered fewer questions, and the tests here do not allow for stopping early. Go by ",
    link(toView("overview"), "the decision"),
    ".",
  );
}
