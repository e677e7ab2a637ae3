// The Overview: the stored verdict, how sure that is, and why the others fail.

function overview(scope) {
  if (scope.decision) return decisionOverview(scope);
  const tracks = scope.tracks.filter((track) => track.headline);
  const withHorizons = tracks.filter((track) => track.horizons.length);
  return [
    verdictBox(scope),
    section(
      "Scorecard",
      helpText(
        `W is the window, ${count(scope.jobs[0].window)} tokens. `,
        "A horizon is how far back an ability holds, and ≥ means that no farther distance has a score. ",
        "Brackets hold 95% intervals. Any score opens the samples behind it. The names are explained below.",
      ),
      live(() => scorecard(scope, tracks)),
      systemChooser(scope),
      controls(thresholdSliders(withHorizons)),
      live(() => [
        withHorizons.map((track) => chanceWarning(track, where(horizonsOf(track), { headline: true }))),
        h("div.grid.narrow", withHorizons.filter(showsHorizon).map(horizonBars)),
      ]),
    ),
    glossary(scope),
    tracks
      .filter((track) => track.comparability.length)
      .map((track) =>
        section(`Official protocol: ${track.comparability[0].protocol}`, officialScores(track)),
      ),
    // A test of the systems that happen to have ended would read as a finding.
    !isRunning() &&
      tracks.some((track) => track.ranking.length) &&
      section(
        "How sure it is",
        helpText(
          "Scores are over all distances. Differences are paired. The words allow for the number of pairs, and the intervals do not.",
        ),
        live(() => h("ul.findings", tracks.map(trackFinding))),
      ),
    failureSection(scope),
  ];
}

const LONG_HEADLINE = 140; // characters
const LONG_REASONS = 600;

function verdictBox(scope) {
  const { headline, reasons, unbeaten } = scope.verdict;
  const tied = joinList(unbeaten);
  const isListed = headline.length > LONG_HEADLINE && unbeaten.length > 1 && headline.includes(tied);
  const swept = scope.variants.filter((variant) => !isReserve(variant)).length > 1;
  const end = reasons.length > LONG_REASONS ? reasons.indexOf(". ") + 1 : 0;
  return h(
    isRunning() ? "div.verdict.unsettled" : "div.verdict",
    h(
      "h2",
      isListed
        ? headline.replace(tied, `these ${unbeaten.length} systems`).replace(/^these/, "These")
        : headline,
    ),
    isListed &&
      h(
        "ul",
        entriesIn(
          scope.systems,
          unbeaten.map((system) => ({ system })),
        ).map((entry) => listItem(systemLabel(entry))),
      ),
    h(
      "p",
      end ? reasons.slice(0, end) : reasons,
      swept && " This is for one variant; the selector has the others.",
    ),
    end > 0 && disclosure("details", "reasons", "The other reasons", h("p", reasons.slice(end))),
  );
}

const showsHorizon = (track) => !track.pooled && track.horizons.some((row) => row.headline);

function scorecard(scope, tracks) {
  const columns = [...tracks.map(trackColumn), ...costColumns(scope)];
  return table({
    name: "Scorecard",
    head: ["System", ...valuesOf(columns, "head")],
    items: scope.systems,
    row: (entry) => [systemLabel(entry), ...columns.map((column) => column.cell(entry.system))],
    records: columns.flatMap((column) => column.records),
  });
}

function scorecardRecord(row, measure, value, unit) {
  const { model, budget, benchmark, variant, system } = row;
  const { role, ranked, unranked, over_budget, complete, patchy } = row;
  const place = { model, budget, benchmark, variant, system, track: row.track ?? null, measure, value, unit };
  const { low = null, high = null, n = null, threshold = null, status = null, reading = null } = row;
  return {
    ...place,
    low,
    high,
    n,
    threshold,
    status,
    reading,
    role,
    ranked,
    unranked,
    over_budget,
    complete,
    patchy,
  };
}

function trackColumn(track) {
  const byHorizon = showsHorizon(track);
  const rows = byHorizon ? horizonsOf(track).filter((row) => row.headline) : track.totals;
  const what = byHorizon ? criterion(track, rows[0]) : metricName(rows[0]?.metric ?? "accuracy");
  const record = (row) =>
    byHorizon
      ? scorecardRecord(
          withReading(track, row),
          `${row.metric} horizon`,
          row.horizon,
          `${track.unitTokens} tokens`,
        )
      : scorecardRecord(row, row.metric, row.value, track.is_text ? "ratio" : "share");
  return {
    head: [link(toView(track.view), track.name + (byHorizon ? " horizon" : "")), small(what)],
    records: rows.map(record),
    cell(system) {
      const row = findRow(rows, { system });
      if (!row) return missingCell(findRow(track.entries, { system }));
      return byHorizon ? horizonCell(track, row) : estimateCell(row);
    },
  };
}

// Sizes are peaks, so they compare only within one benchmark. This takes the one that most systems ran.
function costColumns(scope) {
  const groups = scope.tracks.map(({ benchmark, variant }) => where(scope.costs, { benchmark, variant }));
  const [entries] = groups.sort((a, b) => b.length - a.length);
  return COSTS.filter((cost) => cost.main && entries.some((entry) => cost.of(entry) != null)).map((cost) => ({
    head: [link(toView("cost"), cost.name), small(`on ${benchmarkName(entries[0].benchmark)}`)],
    records: entries.map((entry) =>
      scorecardRecord({ ...entry, n: cost.n(entry) }, cost.key, cost.of(entry), cost.unit),
    ),
    cell(system) {
      const entry = findRow(entries, { system });
      return entry ? costCell(cost, entry) : missingCell();
    },
  }));
}
