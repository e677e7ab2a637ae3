// The Overview: the stored verdict, how sure that is, and why the others fail.

function overview(scope) {
  const tracks = scope.tracks.filter((track) => track.headline);
  const { headline, reasons } = scope.verdict;
  const partial = scope.variants.length > 1 && " This is for one variant; the selector has the others.";
  const failures = compact(scope.systems.map((entry) => failureFinding(scope, entry)));
  const withHorizons = tracks.filter((track) => track.horizons.length);
  return [
    h("div.verdict", h("h2", headline), h("p", reasons, partial)),
    section(
      "Scorecard",
      helpText(
        "A horizon is how far back an ability holds, and ≥ means that no farther distance has a score. ",
        "Brackets hold 95% intervals. Any score opens the samples behind it.",
      ),
      live(() => scorecard(scope, tracks)),
      controls(thresholdSliders(withHorizons)),
      live(() => h("div.grid.narrow", withHorizons.filter(showsHorizon).map(horizonBars))),
    ),
    tracks
      .filter((track) => track.comparability.length)
      .map((track) =>
        section(`Official protocol: ${track.comparability[0].protocol}`, officialScores(track)),
      ),
    tracks.some((track) => track.ranking.length) &&
      section(
        "How sure it is",
        helpText(
          "Scores are over all distances. Differences are paired. The words allow for the number of pairs, and the intervals do not.",
        ),
        live(() => h("ul.findings", tracks.map(trackFinding))),
      ),
    failures.length > 0 && section("Why answers are wrong", h("ul.findings", failures)),
  ];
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
  const { low = null, high = null, n = null, threshold = null, status = null } = row;
  return { ...place, low, high, n, threshold, status, role, ranked, unranked, over_budget, complete, patchy };
}

function trackColumn(track) {
  const byHorizon = showsHorizon(track);
  const rows = byHorizon ? horizonsOf(track).filter((row) => row.headline) : track.totals;
  const what = byHorizon ? criterion(track, rows[0]) : metricName(rows[0]?.metric ?? "accuracy");
  const record = (row) =>
    byHorizon
      ? scorecardRecord(row, `${row.metric} horizon`, row.horizon, `${track.unitTokens} tokens`)
      : scorecardRecord(row, row.metric, row.value, "share");
  return {
    head: [link(viewUrl(track.view), track.name + (byHorizon ? " horizon" : "")), small(what)],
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
    head: [link(viewUrl("cost"), cost.name), small(`on ${benchmarkName(entries[0].benchmark)}`)],
    records: entries.map((entry) =>
      scorecardRecord({ ...entry, n: cost.n(entry) }, cost.key, cost.of(entry), cost.unit),
    ),
    cell(system) {
      const entry = findRow(entries, { system });
      return entry ? costCell(cost, entry) : missingCell();
    },
  }));
}
