// The Budgets view: the least budget at which each system reaches the reader's bar, by the `budgets` view's order.

function budgetsView(scope) {
  const listed = where(scope.all.verdicts, { variant: scope.variant }).flatMap((verdict) => verdict.tracks);
  const byKey = new Map([...listed, ...scope.verdict.tracks].map((track) => [trackKey(track), track]));
  const tracks = [...byKey]
    .map(([key, track]) => sweptTrack(scope, key, track))
    .filter((track) => track.totals.length);
  if (!tracks.length) return emptyNote("This run has no main score to hold against a bar.");
  const [track, picker] = trackPicker(tracks);
  const { models, budgets } = track;
  const unordered = budgets.some(
    (budget, place) => budget.tighter.filter((name) => findRow(budgets, { budget: name })).length < place,
  );
  const [name, label] = track.is_text
    ? ["ratio_bar", `Your bar, ${metricName(track.totals[0].metric)} at most`]
    : ["bar", "Your bar, % accuracy"];
  const value = state.get(name) ?? decimal(track.is_text ? track.threshold : 100 * track.threshold);
  const shared = sharedLimits(budgets).join(" ");
  return [
    controls(picker, input(name, label, { type: "number", min: 0, step: "any", value })),
    section(
      "The least budget that reaches your bar",
      budgets.length === 1 &&
        models.length === 1 &&
        h(
          "p.notice",
          "This run has one budget and one model. To compare several, list them in the suite, as in ",
          h("code", "budget: {window: [256, 512, 1024]}"),
          ".",
        ),
      helpText(
        "Scores are over all distances, and only ranked results count. “Surely” means that the whole 95% interval reaches the bar. ",
        budgets.length > 1 && shared && `Every budget has ${shared}. `,
        unordered &&
          "Some budgets allow more of one thing and less of another, so a system may have several least ones. ",
      ),
      live(() => [
        leastBudgetTable(track),
        budgets.length > 1 && grid(models.map((model) => sweepFigure(track, model))),
      ]),
    ),
    equalBytesSection(scope, track),
  ];
}

// Gathers a track's rows of every model and budget.
function sweptTrack(scope, key, stored) {
  const { benchmark, variant, track, is_text } = stored;
  const [totals, jobs] = [scope.all.totals, scope.all.jobs].map((rows) =>
    where(rows, { benchmark, variant, track }),
  );
  const costs = where(scope.all.costs, { benchmark, variant }).filter(({ system, model, budget }) =>
    findRow(jobs, { system, model, budget }),
  );
  const budgets = scope.all.budgets.filter(({ budget }) => findRow(jobs, { budget }));
  const threshold = is_text ? jobs[0].ratio_threshold : jobs[0].accuracy_threshold;
  const names = distinct([...scope.systems, ...costs], "system");
  const entries = compact(names.map((system) => findRow(costs, { system }))).map(roleEntry);
  return { ...stored, key, totals, costs, budgets, threshold, entries, models: distinct(jobs, "model") };
}

function barOf(track) {
  if (track.is_text) return urlNumber("ratio_bar") ?? track.threshold;
  const bar = urlNumber("bar", 0, 100);
  return bar == null ? track.threshold : bar / 100;
}

// `edge` names a column of a total. A score that equals the bar reaches it, however either was rounded.
function reaches(track, row, edge = "value") {
  if (!row.ranked || row[edge] == null) return false;
  return track.is_text ? row[edge] <= barOf(track) + 1e-9 : row[edge] >= barOf(track) - 1e-9;
}

const reachesSurely = (track, row) => reaches(track, row, track.is_text ? "high" : "low");
const isTighter = (track, row, than) =>
  findRow(track.budgets, { budget: than.budget }).tighter.includes(row.budget);
const leastOf = (track, rows) => rows.filter((row) => !rows.some((other) => isTighter(track, other, row)));
const inBudgetOrder = (track, rows) => track.budgets.flatMap(({ budget }) => where(rows, { budget }));

const sharedLimits = (budgets) =>
  budgets[0].budget
    .split(" ")
    .filter((limit) => budgets.every(({ budget }) => budget.split(" ").includes(limit)));

// Names a budget by the limits in which it differs from the track's others.
function ownLimits(track, budget) {
  const shared = track.budgets.length > 1 ? sharedLimits(track.budgets) : [];
  const own = budget.split(" ").filter((limit) => !shared.includes(limit));
  return own.length ? own : ["no further limit"];
}

const budgetText = (track, { budget }) => ownLimits(track, budget).join(" ");
const samplesOfSwept = (row) => samplesOf(row, { condition: POOLED, model: row.model, budget: row.budget });

function leastBudgetTable(track) {
  const entries = where(track.entries, { role: "system" });
  const records = entries.flatMap(({ system }) =>
    track.models.flatMap((model) => {
      const rows = inBudgetOrder(track, where(track.totals, { system, model }));
      const least = leastOf(
        track,
        rows.filter((row) => reaches(track, row)),
      );
      const flags = (row) => ({
        reaches: reaches(track, row),
        surely: reachesSurely(track, row),
        least: least.includes(row),
      });
      return rows.map((row) => ({ ...row, bar: barOf(track), ...flags(row) }));
    }),
  );
  const cell = ({ system }, model) =>
    leastBudgetCell(
      track,
      where(records, { system, model }),
      inBudgetOrder(track, where(track.costs, { system, model })),
    );
  return table({
    name: "Least budget",
    head: ["System", ...track.models],
    items: entries,
    row: (entry) => [systemLabel(entry), ...track.models.map((model) => cell(entry, model))],
    records,
  });
}

// `rows` are one system's totals on one model, and `planned` has its flags at each budget that it was given.
function leastBudgetCell(track, rows, planned) {
  if (!planned.length) return absent("not run");
  const names = (some) => shortList(some.map((row) => budgetText(track, row)));
  const counted = rows.filter((row) => row.ranked && row.value != null);
  const least = where(rows, { least: true });
  // A budget without a ranked score matters unless a tighter one already reaches the bar.
  const unknown = track.budgets
    .filter(
      (each) =>
        !findRow(counted, { budget: each.budget }) && !least.some((row) => isTighter(track, row, each)),
    )
    .map(({ budget }) => {
      const entry = findRow(planned, { budget });
      return small(
        `${entry ? (entry.unranked ?? "no score") : "not run"} at ${budgetText(track, { budget })}`,
      );
    });
  if (!counted.length) return [absent("no ranked result"), unknown];
  if (!least.length) {
    const [best] = [...counted].sort((a, b) => (track.is_text ? a.value - b.value : b.value - a.value));
    return ["none", small(`at best ${valueText(best)}, at ${budgetText(track, best)}`), unknown];
  }
  const sure = leastOf(track, where(rows, { surely: true }));
  const further = sure.filter((row) => !row.least);
  const short = counted.filter((row) => !row.reaches && least.some((each) => isTighter(track, each, row)));
  const line = (row) =>
    h(
      "div",
      link(samplesOfSwept(row), h("b", budgetText(track, row)), ` ${valueText(row)} ${bandText(row)}`),
      " ",
      row.surely ? h("span.tag", "surely") : badTag("not surely"),
    );
  return [
    least.map(line),
    further.length > 0 && small(`surely at ${names(further)}`),
    short.length > 0 && small(`but falls short at ${names(short)}`),
    unknown,
  ];
}

function sweepFigure(track, model) {
  const rows = where(track.totals, { model });
  if (rows.every((row) => row.value == null)) return null;
  const budgets = track.budgets.filter(({ budget }) => findRow(rows, { budget }));
  const entries = entriesIn(track.entries, rows);
  const traces = charted(entries).map((entry) => {
    const [points, marked] = [[], []];
    budgets.forEach((each, x) => {
      if (x > 0 && !isTighter(track, budgets[x - 1], each)) {
        points.push({});
        marked.push(null);
      }
      const row = findRow(rows, { system: entry.system, budget: each.budget });
      points.push({ x, ...(row && { ...scorePoint(row, row.budget), target: samplesOfSwept(row) }) });
      marked.push(row);
    });
    return withRowSymbols(markers(entry, points, { along: "y", joined: true }), marked);
  });
  const bar = guide("y", [barOf(track)], `your bar ${levelText(track, barOf(track))}`, "dashdot", "#111827");
  const cell = (system, { budget }) =>
    flaggedCell(findRow(rows, { system, budget }), (row) => estimateCell(row, samplesOfSwept(row)));
  return figure({
    title: `${track.name} against the budget${track.models.length > 1 ? `: ${model}` : ""}`,
    note: `${countsText(rows)}. A line goes on only to a budget that is no tighter in any limit. An open marker is not ranked.`,
    traces,
    guides: [bar],
    legend: [...systemKeys(charted(entries)), bar],
    x: {
      title: "budget (W and read in tokens)",
      range: [-0.4, budgets.length - 0.6],
      tickvals: budgets.map((_, i) => i),
      ticktext: budgets.map(({ budget }) => ownLimits(track, budget).map(escapeHtml).join("<br>")),
    },
    y: qualityAxis(track, rows),
    numbers: () => ({
      head: ["System", ...budgets.map((each) => budgetText(track, each))],
      items: entries,
      row: (entry) => [systemLabel(entry), ...budgets.map((each) => cell(entry.system, each))],
      records: rows,
    }),
  });
}

// Shows what each KV-cache method makes of the selected budget's `state_bytes`.
function equalBytesSection(scope, { key }) {
  const { state_bytes: allowed, fit_window: fitted } = findRow(scope.all.budgets, { budget: scope.budget });
  const track = findRow(scope.tracks, { key });
  if (allowed == null || !track) return null;
  const entries = distinct([...ranking(track), ...track.entries], "system").map((system) =>
    findRow(track.entries, { system }),
  );
  const row = (entry) => {
    const total = findRow(track.totals, { system: entry.system });
    return [
      systemLabel(entry),
      total ? estimateCell(total, samplesOfTotal(total)) : missingCell(entry),
      measuredCell(entry, entry.device_bytes, bytes),
      measuredCell(entry, entry.keys_attended, count),
      measuredCell(entry, entry.external_bytes, bytes),
    ];
  };
  const head = [
    "System",
    track.name,
    ["State on the device", small(`allowed ${bytes(allowed)}`)],
    "Keys attended",
    "External memory",
  ];
  const records = entries.map((entry) => ({ ...entry, ...findRow(track.totals, { system: entry.system }) }));
  return section(
    "KV caches at equal bytes",
    helpText(
      `For the model and budget in the selector, best first. Each system may hold ${bytes(allowed)} on the device`,
      fitted ? ", and takes the longest window that fits." : ".",
    ),
    table({ name: "Equal bytes", head, row, records }),
  );
}
