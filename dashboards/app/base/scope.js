// Selects the rows of one run, model, budget and variant. The `verdicts` view lists each scope's tracks.

// A single-file page holds one run, and has only the trends of the others.
const RUNS = CATALOG.runs.filter((run) => run.part);

// The model, budget and variant on the page, with the jobs of the whole run.
let shownScope = null;

const chosenRun = () => findRow(RUNS, { run: state.get("run") }) ?? findRow(RUNS, { run: CATALOG.shown });
const trackKey = (row) => `${row.benchmark}/${row.track}`;
// A night's further questions, which only some systems are asked.
const isReserve = (variant) => variant.split(", ").at(-1) === CATALOG.reserve;

async function loadScope() {
  const run = findRow(RUNS, { run: urlChoice("run", valuesOf(RUNS, "run"), { fallback: CATALOG.shown }) });
  const all = await loadPart(run.part);
  const models = distinct(all.verdicts, "model");
  const model = urlChoice("model", models);
  const budgets = distinct(where(all.verdicts, { model }), "budget");
  const budget = urlChoice("budget", budgets);
  const variants = distinct(where(all.verdicts, { model, budget }), "variant");
  // An address cannot name the empty variant, so that comes first.
  variants.sort((a, b) => isReserve(a) - isReserve(b) || (b === "") - (a === ""));
  const variant = urlChoice("variant", variants);
  const verdict = findRow(all.verdicts, { model, budget, variant });
  // Costs belong to a benchmark, and have no track.
  const inTrack = (row, { benchmark, variant, track }) =>
    row.benchmark === benchmark && row.variant === variant && (!row.track || row.track === track);
  const pick = (rows) =>
    where(rows, { model, budget }).filter((row) => verdict.tracks.some((track) => inTrack(row, track)));
  const tables = mapValues(all, pick);
  const tracks = verdict.tracks.map((track) => trackOf(track, tables));
  const choices = { run, models, model, budgets, budget, variants, variant };
  const [decision] = all.decisions;
  shownScope = { key: { model, budget, variant }, jobs: all.jobs };
  const scope = {
    ...tables,
    ...choices,
    all,
    verdict,
    decision,
    pick,
    tracks,
    systems: systemsOf(tables.costs),
  };
  return scope.systems.length > MANY_SYSTEMS ? withLeadersFirst(scope) : scope;
}

// Returns one entry for each system, with the worst of its flags in `entries`.
function systemsOf(entries) {
  return distinct(entries, "system").map((system) => {
    const rows = where(entries, { system });
    const [complete, ranked] = ["complete", "ranked"].map((flag) => rows.every((row) => row[flag]));
    const unranked = unique(rows.flatMap(flagsOf)).join(", ") || null;
    return { system, role: rows[0].role, complete, ranked, unranked };
  });
}

// Stands for a system along budgets or runs, where its other flags differ from point to point.
const roleEntry = ({ system, role }) => ({
  system,
  role,
  ranked: role === "system",
  unranked: role === "system" ? null : role,
});

// Adds to a verdict's track its rows of each table, and the settings of its jobs.
function trackOf(stored, tables) {
  const { benchmark, track, variant, is_text } = stored;
  const rows = mapValues(tables, (all) => where(all, { benchmark, track }));
  const [job] = rows.jobs;
  const view = ["access", "utility"].includes(track) ? track : "benchmarks";
  return {
    ...stored,
    ...rows,
    key: trackKey(stored),
    view: is_text ? "stability" : view,
    usage: where(tables.usage, { benchmark, variant }),
    entries: entriesIn(where(tables.costs, { benchmark, variant }), rows.jobs),
    pooled: job.pooled,
    unitTokens: job.distance_unit,
    window: job.window,
    threshold: is_text ? job.ratio_threshold : job.accuracy_threshold,
  };
}

// Totals and pairs count the samples of both main conditions, or of the one that ran.
const [POOLED] = CATALOG.headline_conditions;
const headlineCondition = (track) =>
  CATALOG.headline_conditions.find((condition) => findRow(track.scores, { condition })) ?? "plain";

const distanceText = (track, distance) => `${decimal(distance)}${track.unit}`;
const unitText = (track) => `1${track.unit} = ${count(track.unitTokens)} tokens`;

// Returns the target that opens the samples behind a row of any table.
function samplesOf(row, more = {}) {
  const { system, condition, distance } = row;
  const track = row.track == null ? null : trackKey(row);
  const outcome = row.metric === "abstention_accuracy" ? "abstain" : null;
  const metric =
    !row.metric || /accuracy$|^answered$/.test(row.metric) || isPerplexity(row.metric) ? null : row.metric;
  return toSamples({ system, track, condition, distance, outcome, metric, ...more });
}

const trackOptions = (tracks) => tracks.map((track) => [track.key, track.name]);

// Returns the track that the reader chose, and the control that chooses it.
function trackPicker(tracks) {
  const fallback = findRow(tracks, { is_text: false }) ?? tracks[0];
  const key = urlChoice("measure", valuesOf(tracks, "key"), { fallback: fallback.key });
  return [findRow(tracks, { key }), select("measure", "Measure", trackOptions(tracks), key)];
}
