// The Failures view: where each system lost its evidence, and why its wrong answers were wrong.

const CAUSES = [
  ["not_stored", "#7f2704", "the evidence was neither in the window nor in a store"],
  ["not_retrieved", "#d55e00", "a store held the evidence, but did not return it"],
  ["stale", "#f0b44c", "the reader gave an older value that it was shown"],
  ["not_used", "#0b5d94", "the reader had the evidence, and did not use it"],
  ["said_but_not_done", "#7cc4ee", "the reader knew the value, and still made a wrong call"],
  ["reader_limit", "#7a6fb0", "the reader was wrong even with only the evidence handed over"],
  ["no_call", "#b8a9dd", "the reader made no tool call, even with only the evidence handed over"],
  ["no_source", "#4b5563", "the task rests on a turn that no history holds"],
  ["disputed", "#cc79a7", "the judge failed an answer that the offline scorer passes"],
  ["unknown", "#8b929c", "provenance cannot tell what became of the evidence"],
].map(([key, colour, meaning]) => ({ key, colour, meaning }));
const causeOf = (failure) => findRow(CAUSES, { key: failure });
const RIGHT = "#d7e9df";

// Each segment of a bar is a name, a colour, and the filter that picks its answers here and in the Samples view.
const BY_CAUSE = [
  ...CAUSES.map(({ key, colour }) => [spaced(key), colour, { failure: key }]),
  ["right", RIGHT, { outcome: "right" }],
];
const BY_STAGE = [
  ["not stored", causeOf("not_stored").colour, { stage: "not_stored", outcome: "scored" }],
  ["stored, not retrieved", causeOf("not_retrieved").colour, { stage: "not_retrieved", outcome: "scored" }],
  ["shown, answered wrong", causeOf("not_used").colour, { stage: "shown", outcome: "wrong" }],
  ["shown, answered right", RIGHT, { stage: "shown", outcome: "right" }],
  ["untraced", causeOf("unknown").colour, { stage: "unknown", outcome: "scored" }],
];

function failuresView(scope) {
  const tracks = scope.tracks.filter((track) => track.failures.length);
  if (!tracks.length) return emptyNote("This run has no scored answer.");
  const causes = CAUSES.filter(({ key }) => scope.failures.some((row) => row.failure === key));
  const terms = causes.map(({ key, meaning }) => [capitalise(spaced(key)), meaning]);
  const figuresOf = (track) =>
    grid(
      stackedBars(track, "How far the evidence got", BY_STAGE),
      stackedBars(track, "Why answers were wrong", BY_CAUSE),
    );
  return [
    helpText(
      "Evidence must be stored, then retrieved, then used. The first chart of each pair follows it whatever the ",
      "answer, so it holds lucky guesses too. The second gives each wrong answer one cause.",
    ),
    termList(terms),
    tracks.map((track) => section(track.name, figuresOf(track))),
  ];
}

function stackedBars(track, title, segments) {
  const entries = charted(track.entries);
  const counted = ({ system }, filters) => sumOfN(applyFilters(track.failures, { system, ...filters }));
  const targetOf = ({ system }, filters) => toSamples({ system, track: track.key, ...filters });
  const shown = segments.filter(([, , filters]) => track.entries.some((entry) => counted(entry, filters)));
  const share = (entry, filters) => (counted(entry) ? counted(entry, filters) / counted(entry) : null);
  const reading = (entry, filters) => `${count(counted(entry, filters))} (${percent(share(entry, filters))})`;
  const traces = shown.map(([name, colour, filters]) => ({
    type: "bar",
    orientation: "h",
    name,
    width: 0.42,
    marker: { color: colour, line: { color: "#fff", width: 1 } },
    x: entries.map((entry) => share(entry, filters)),
    y: entries.map((_, index) => index),
    text: entries.map((entry) => (share(entry, filters) >= 0.1 ? percent(share(entry, filters)) : "")),
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    hovertext: entries.map(
      (entry) =>
        counted(entry) &&
        hover(systemText(entry), `${name}: ${reading(entry, filters)} of ${count(counted(entry))}`),
    ),
    customdata: entries.map((entry) => targetOf(entry, filters)),
  }));
  const size = (entry) => (counted(entry) ? `n = ${count(counted(entry))}` : "no scored answer");
  const label = (entry) =>
    `<b>${escapeHtml(shortName(entry.system, entries))}</b> ${size(entry)} <i>${flagsOf(entry).join(", ")}</i>`;
  const row = (entry) => {
    if (!counted(entry))
      return [systemLabel(entry), entry.complete ? absent("no score") : missingTag(), ...shown.map(() => "")];
    const cells = shown.map(([, , filters]) => link(targetOf(entry, filters), reading(entry, filters)));
    return [systemLabel(entry), count(counted(entry)), ...cells];
  };
  const head = ["System", "n", ...shown.map(([name]) => capitalise(name))];
  const recordsOf = (entry) =>
    shown.map(([segment, , filters]) => ({
      ...entryColumns(entry),
      track: track.track,
      segment,
      answers: counted(entry) ? counted(entry, filters) : null,
      n: counted(entry),
      value: share(entry, filters),
    }));
  return figure({
    title,
    name: `${track.name}: ${title}`,
    traces,
    barmode: "stack",
    ...labelledRows(entries.map(label), { rowHeight: 46, lift: 10 }),
    x: { ...shareAxis("share of the scored answers"), range: [0, 1] },
    legend: shown.map(([text, colour]) => ({ style: { colour, marker: "square", filled: true }, text })),
    numbers: () => ({ head, row, items: track.entries, records: track.entries.flatMap(recordsOf) }),
  });
}
