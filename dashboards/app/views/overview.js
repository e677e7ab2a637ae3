// Which system to pick, how sure that is, and why the others fail.

function overview(scope) {
  const tracks = scope.tracks.filter((track) => track.headline);
  const [verdict, ...reasons] = recommendation(scope);
  const unranked = scope.systems.filter((entry) => entry.role === "system" && !entry.ranked);
  const leftOut = unranked.length > 0 && `Left out of the choice: ${listed(unranked.map(systemText))}.`;
  const partial = scope.variants.length > 0 && "This is for one variant; the selector has the others.";
  const failures = present(scope.systems.map((entry) => failureFinding(scope, entry)));
  const withHorizons = tracks.filter((track) => track.horizons.length);
  return [
    h(
      "div.verdict",
      null,
      h("h2", null, verdict),
      h("p", null, present([reasons, leftOut, partial]).join(" ")),
    ),
    section(
      "Scorecard",
      about(
        "A horizon is how far back an ability holds, and ≥ means that no farther distance has a score. ",
        "Brackets hold 95% intervals. Any score opens the samples behind it.",
      ),
      live(() => scorecard(scope, tracks)),
      controls(thresholdSliders(withHorizons)),
      live(() => h("div.grid.narrow", null, withHorizons.filter(showsHorizon).map(horizonBars))),
    ),
    tracks.some((track) => ranking(track).length) &&
      section(
        "How sure it is",
        about(
          "Scores are over all distances. Differences are paired. The words allow for the number of pairs, and the intervals do not.",
        ),
        live(() => h("ul.findings", null, tracks.map(trackFinding))),
      ),
    failures.length > 0 && section("Why answers are wrong", h("ul.findings", null, failures)),
  ];
}

const showsHorizon = (track) => !track.pooled && track.horizons.some((row) => row.headline);

function scorecard(scope, tracks) {
  const columns = [...tracks.map(trackColumn), ...costColumns(scope)];
  return table({
    name: "Scorecard",
    head: ["System", ...columns.map((own) => own.head)],
    rows: scope.systems.map((entry) => [systemLabel(entry), ...columns.map((own) => own.cell(entry.system))]),
    records: columns.flatMap((own) => own.records),
  });
}

function scorecardRecord(row, measure, value, unit) {
  const { model, budget, benchmark, variant, system, role, ranked, over_budget, complete, patchy } = row;
  const place = { model, budget, benchmark, variant, system, track: row.track ?? null, measure, value, unit };
  const about = Object.fromEntries(
    ["low", "high", "n", "threshold", "status"].map((key) => [key, row[key] ?? null]),
  );
  return { ...place, ...about, role, ranked, over_budget, complete, patchy };
}

function trackColumn(track) {
  const far = showsHorizon(track);
  const rows = far ? horizonsOf(track).filter((row) => row.headline) : track.totals;
  const what = far ? criterion(track, rows[0]) : metricName(rows[0]?.metric ?? "accuracy");
  const record = (row) =>
    far
      ? scorecardRecord(row, `${row.metric} horizon`, row.horizon, `${track.unitTokens} tokens`)
      : scorecardRecord(row, row.metric, row.value, "share");
  return {
    head: [link(address(track.view), track.name + (far ? " horizon" : "")), small(what)],
    records: rows.map(record),
    cell(system) {
      const [row] = where(rows, { system });
      return row
        ? far
          ? horizonCell(track, row)
          : estimateCell(row)
        : gap(where(track.entries, { system })[0]);
    },
  };
}

// Sizes are peaks, so they compare only within one benchmark. It is the one that most systems ran.
function costColumns(scope) {
  const groups = scope.tracks.map(({ benchmark, variant }) => where(scope.costs, { benchmark, variant }));
  const [entries] = groups.sort((a, b) => b.length - a.length);
  return COSTS.filter((cost) => cost.main && entries.some((entry) => cost.of(entry) != null)).map((cost) => ({
    head: [link(address("cost"), cost.name), small(`on ${benchmarkName(entries[0].benchmark)}`)],
    records: entries.map((entry) =>
      scorecardRecord({ ...entry, n: cost.n(entry) }, cost.key, cost.of(entry), cost.unit),
    ),
    cell(system) {
      const [entry] = where(entries, { system });
      return entry ? costCell(cost, entry) : gap();
    },
  }));
}
