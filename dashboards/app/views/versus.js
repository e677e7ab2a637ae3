// Any two systems, on the questions that both answered.

// `none` has no history at all. The others have nothing beyond their window.
const WITHOUT_MEMORY = ["none", "sinks", "recompute", "window"];

function withoutMemory(scope) {
  const storeless = scope.costs.filter((entry) => !entry.external_bytes);
  const found = WITHOUT_MEMORY.flatMap((name) =>
    storeless.filter((entry) => plainName(entry.system) === name),
  );
  return found[0]?.system ?? null;
}

function versusView(scope) {
  const names = column(scope.systems, "system");
  if (names.length < 2) return nothing("This run has only one system.");
  const wins = (system) => where(scope.pairs, { system, distance: null, verdict: "better" }).length;
  const breadth = (system) => where(scope.totals, { system }).length;
  const likely = [...scope.systems].sort(
    (a, b) => b.ranked - a.ranked || breadth(b.system) - breadth(a.system) || wins(b.system) - wins(a.system),
  );
  const first = chosen("a", names, likely[0].system);
  const rest = names.filter((name) => name !== first);
  const second = chosen("b", rest, likely.find((entry) => entry.system !== first).system);
  const bare = chosen("bare", names, withoutMemory(scope));
  const [a, b] = [first, second].map((system) => where(scope.systems, { system })[0]);
  const options = (systems) =>
    systems.map((system) => [system, systemText(where(scope.systems, { system })[0])]);
  const tracks = scope.tracks.filter((track) => pairOf(track, first, second));
  return [
    controls(select("a", "System", options(names), first), select("b", "Against", options(rest), second)),
    section(
      "Paired differences",
      about(
        `${first} less ${second}, with 95% intervals. A win is an answer that ${first} alone got right, or a block `,
        "of text on which its loss was lower. The verdict is corrected for the number of pairs of systems, so it can ",
        "be more cautious than the interval.",
      ),
      tracks.length
        ? pairTable(tracks, a, b)
        : nothing("The two share no scored sample of the plain condition."),
      h(
        "div.grid.narrow",
        null,
        tracks.map((track) => differenceFigure(track, a, second)),
      ),
    ),
    section(
      "Harm",
      about(
        "Of the questions that were answered right without memory, the share that a system got wrong. Lucky guesses ",
        "are among them. ",
        bare == null &&
          "This run has no system known to lack memory: choose one, or add “none” to the suite.",
        bare != null &&
          bare !== "none" &&
          `Here ${bare} stands for no memory. Add the system “none” to the suite for no history at all.`,
      ),
      controls(
        select(
          "bare",
          "Without memory",
          [...(bare == null ? [[null, "choose"]] : []), ...options(names)],
          bare,
        ),
      ),
      bare != null &&
        harmTable(
          scope,
          [a, b].filter((entry) => entry.system !== bare),
          bare,
        ),
    ),
  ];
}

const pairBehind = (pair, result) => samplesBehind(pair, { condition: "plain", versus: pair.other, result });

function pairTable(tracks, a, b) {
  const pairs = tracks.map((track) => pairOf(track, a.system, b.system));
  const verdicts = {
    better: `${a.system} is better`,
    worse: `${b.system} is better`,
    slight: `under ${percent(CATALOG.min_effect)} apart`,
    same: "no detectable difference",
  };
  const row = (pair, index) => {
    const track = tracks[index];
    const form = track.text ? ratio : percent;
    const marks = unique([a, b].flatMap(({ system }) => marksOf(where(track.entries, { system })[0])));
    return [
      [track.name, small(metricName(pair.metric))],
      [
        h(
          pair.verdict === "same" ? "span" : "b",
          null,
          isUnconfirmed(pair) ? "too few samples to confirm" : verdicts[pair.verdict],
        ),
        tags(marks),
        small(chanceText(pair.p)),
      ],
      form(pair.value),
      form(pair.other_value),
      link(
        pairBehind(pair),
        differenceText(pair),
        small(`${countText(pair)}, in ${plural(pair.clusters, "cluster")}`),
      ),
      link(pairBehind(pair, "win"), count(pair.wins)),
      link(pairBehind(pair, "loss"), count(pair.losses)),
    ];
  };
  const head = ["Measure", "Verdict", systemLabel(a), systemLabel(b), "Difference", "Wins", "Losses"];
  return table({ name: "Paired differences", head, rows: pairs.map(row), records: pairs });
}

function differenceFigure(track, entry, other) {
  const pairs = where(track.pairs, { system: entry.system, other }).filter((pair) => pair.distance != null);
  if (!pairs.length) return null;
  pairs.sort((a, b) => a.distance - b.distance);
  const points = pairs.map((pair) => ({
    x: pair.distance,
    y: 100 * pair.difference,
    low: scaled(pair.low, 100),
    high: scaled(pair.high, 100),
    text: hover(`at ${distanceText(track, pair.distance)}`, differenceText(pair), countText(pair)),
    href: pairBehind(pair),
  }));
  return figure({
    title: `${track.name}: the difference`,
    note: countsText(pairs),
    height: 260,
    shapes: [guide("y", 0, "solid")],
    traces: [band(entry, points), markers(entry, points, { joined: true })],
    x: distanceAxis(track, column(pairs, "distance"), track.text ? "position" : "distance"),
    y: track.text
      ? { title: "perplexity, % higher", rangemode: "tozero" }
      : { title: "accuracy, points", range: [-104, 104], dtick: 50 },
    numbers: () => ({
      head: ["Distance", "Difference"],
      rows: pairs.map((pair) => [
        distanceText(track, pair.distance),
        link(pairBehind(pair), differenceText(pair), small(countText(pair))),
      ]),
      records: pairs,
    }),
  });
}

function harmTable(scope, entries, bare) {
  const tracks = scope.tracks.filter((track) => !track.text && track.totals.length);
  const cell = (track, entry) => {
    const pair = pairOf(track, entry.system, bare);
    if (!pair) return absent("no shared answers");
    const harm = {
      metric: "harm",
      value: pair.harm,
      low: pair.harm_low,
      high: pair.harm_high,
      n: pair.harm_n,
    };
    return estimateCell(harm, pairBehind(pair, "loss"));
  };
  return table({
    name: "Harm",
    head: ["Measure", ...entries.map(systemLabel)],
    rows: tracks.map((track) => [track.name, ...entries.map((entry) => cell(track, entry))]),
    records: present(tracks.map((track) => entries.map((entry) => pairOf(track, entry.system, bare)))),
  });
}
