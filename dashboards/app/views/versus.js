// The Head to head view: any two systems, on the questions that both answered.

// `none` has no history at all. The others have nothing beyond their window.
const WITHOUT_MEMORY = ["none", "sinks", "recompute", "window"];

function withoutMemory(scope) {
  const storeless = scope.costs.filter((entry) => !entry.external_bytes);
  const named = (name) => storeless.filter((entry) => bareName(entry.system) === name);
  return WITHOUT_MEMORY.flatMap(named)[0]?.system ?? null;
}

function versusView(scope) {
  const names = distinct(scope.systems, "system");
  if (names.length < 2) return emptyNote("This run has only one system.");
  const wins = (system) => where(scope.pairs, { system, distance: null, verdict: "better" }).length;
  const breadth = (system) => where(scope.totals, { system }).length;
  const likely = [...scope.systems].sort(
    (a, b) => b.ranked - a.ranked || breadth(b.system) - breadth(a.system) || wins(b.system) - wins(a.system),
  );
  const chosen = (name, fallback) => urlChoice(name, names, { fallback, noun: "system" });
  const first = chosen("a", likely[0].system);
  const rest = names.filter((name) => name !== first);
  const rival = likely.find((entry) => entry.system !== first).system;
  const second = urlChoice("b", rest, { fallback: rival, noun: "other system" });
  const swap = (system) => system === second && { b: first };
  const bare = chosen("bare", withoutMemory(scope));
  const [a, b] = [first, second].map((system) => findRow(scope.systems, { system }));
  const options = (systems) =>
    systems.map((system) => [system, systemText(findRow(scope.systems, { system }))]);
  const tracks = scope.tracks.filter((track) => pairOf(track, first, second));
  const differences = tracks.map((track) => differenceFigure(track, a, second));
  const bareOptions = bare == null ? [[null, "choose"], ...options(names)] : options(names);
  const withMemory = [a, b].filter((entry) => entry.system !== bare);
  return [
    controls(
      select("a", "System", options(names), first, swap),
      select("b", "Against", options(rest), second),
    ),
    section(
      "Paired differences",
      helpText(
        `${first} less ${second}, with 95% intervals. A win is an answer that ${first} alone got right, or a block `,
        "of text on which its loss was lower. The verdict is corrected for the number of pairs of systems, so it can ",
        "be more cautious than the interval.",
      ),
      identicalNote(scope, first, second),
      tracks.length
        ? pairTable(tracks, a, b)
        : emptyNote("The two share no scored sample of the conditions plain and paraphrase."),
      h("div.grid.narrow", differences),
    ),
    section(
      "Harm",
      helpText(
        "Of the questions that were answered right without memory, the share that a system got wrong. Lucky guesses ",
        "are among them. ",
        bare == null &&
          "This run has no system known to lack memory: choose one, or add “none” to the suite.",
        bare != null &&
          bare !== "none" &&
          `Here ${bare} stands for no memory. Add the system “none” to the suite for no history at all.`,
      ),
      controls(select("bare", "Without memory", bareOptions, bare)),
      bare != null && harmTable(scope, withMemory, bare),
    ),
  ];
}

function identicalNote(scope, first, second) {
  const original = (system, benchmark) => findRow(scope.identical, { system, benchmark })?.other ?? system;
  const same = (benchmark) => original(first, benchmark) === original(second, benchmark);
  const names = distinct(scope.identical, "benchmark").filter(same).map(benchmarkName);
  return (
    names.length > 0 && h("p.verdict", `${first} and ${second} did the same thing on ${joinList(names)}.`)
  );
}

const samplesOfPair = (pair, result) => samplesOf(pair, { condition: POOLED, versus: pair.other, result });

function pairTable(tracks, a, b) {
  const pairs = tracks.map((track) => pairOf(track, a.system, b.system));
  const verdicts = {
    better: `${a.system} is better`,
    worse: `${b.system} is better`,
    slight: `under ${percent(CATALOG.min_effect)} apart`,
    same: "no detectable difference",
    unconfirmed: "too few samples to confirm",
  };
  const row = (pair, index) => {
    const track = tracks[index];
    const format = track.is_text ? ratio : percent;
    const verdict = h(["same", "unconfirmed"].includes(pair.verdict) ? "span" : "b", verdicts[pair.verdict]);
    const caveats = [a, b]
      .map(({ system }) => findRow(track.entries, { system }))
      .filter((entry) => entry.unranked)
      .map((entry) => small(`${entry.system} is not ranked: ${entry.unranked}`));
    const counts = small(`${countText(pair)}, in ${plural(pair.clusters, "cluster")}`);
    return [
      [track.name, small(metricName(pair.metric))],
      [verdict, small(pValueText(pair.p)), caveats],
      format(pair.value),
      format(pair.other_value),
      [link(samplesOfPair(pair), differenceText(pair)), counts],
      link(samplesOfPair(pair, "win"), count(pair.wins)),
      link(samplesOfPair(pair, "loss"), count(pair.losses)),
    ];
  };
  const head = ["Measure", "Verdict", systemLabel(a), systemLabel(b), "Difference", "Wins", "Losses"];
  return table({ name: "Paired differences", head, row, records: pairs });
}

function differenceFigure(track, entry, other) {
  const pairs = where(track.pairs, { system: entry.system, other }).filter((pair) => pair.distance != null);
  if (!pairs.length) return null;
  pairs.sort((a, b) => a.distance - b.distance);
  const points = pairs.map((pair) => ({
    x: pair.distance,
    y: 100 * pair.difference,
    low: pair.low && 100 * pair.low,
    high: pair.high && 100 * pair.high,
    text: hover(`at ${distanceText(track, pair.distance)}`, differenceText(pair), countText(pair)),
    target: samplesOfPair(pair),
  }));
  const row = (pair) => [
    distanceText(track, pair.distance),
    [link(samplesOfPair(pair), differenceText(pair)), small(countText(pair))],
  ];
  return figure({
    title: `${track.name}: the difference`,
    note: countsText(pairs),
    height: 260,
    guides: [guide("y", [0], null, "solid")],
    traces: [band(entry, points), markers(entry, points, { joined: true })],
    x: distanceAxis(track, distinct(pairs, "distance"), track.is_text ? "position" : "distance"),
    y: track.is_text
      ? { title: "perplexity, % higher", rangemode: "tozero" }
      : { title: "accuracy, points", range: [-104, 104], dtick: 50 },
    numbers: () => ({ head: ["Distance", "Difference"], row, records: pairs }),
  });
}

function harmTable(scope, entries, bare) {
  const tracks = scope.tracks.filter((track) => !track.is_text && track.totals.length);
  const harmOf = (track, entry) => {
    const pair = pairOf(track, entry.system, bare);
    if (!pair) return null;
    const { harm: value, harm_low: low, harm_high: high, harm_n: n } = pair;
    return { ...entryColumns(pair), other: bare, track: pair.track, metric: "harm", value, low, high, n };
  };
  const cell = (harm) =>
    harm ? estimateCell(harm, samplesOfPair({ ...harm, metric: null }, "loss")) : absent("no shared answers");
  return table({
    name: "Harm",
    head: ["Measure", ...entries.map(systemLabel)],
    items: tracks,
    row: (track) => [track.name, ...entries.map((entry) => cell(harmOf(track, entry)))],
    records: compact(tracks.map((track) => entries.map((entry) => harmOf(track, entry)))),
  });
}
