// Chooses the systems that charts draw, since more than a few lines cannot be told apart. Tables list all.

const MANY_SYSTEMS = 10;
const LEADERS = 6;
let uncharted = new Set();

const isCharted = (row) => !uncharted.has(row.system);
const charted = (rows) => rows.filter(isCharted);

// Returns the systems with the leaders first: a pick's candidates, each track's best, each one's second, and so on.
function leadersFirst(scope) {
  const scored = (track) => {
    const rows = track.totals.filter((row) => row.role === "system" && row.value != null);
    rows.sort((a, b) => (track.is_text ? a.value - b.value : b.value - a.value));
    return unique([...track.ranking, ...valuesOf(rows, "system")]);
  };
  // Systems with one KV cache have one perplexity, so that order says little where there are answers too.
  const answered = scope.tracks.filter((track) => !track.is_text && track.totals.length);
  const orders = (answered.length ? answered : scope.tracks).map(scored);
  const byPlace = scope.systems.flatMap((_, place) => orders.map((order) => order[place]));
  const names = unique([
    ...valuesOf(scope.all.candidates, "system"),
    ...byPlace,
    ...valuesOf(scope.systems, "system"),
  ]);
  return compact(names.map((system) => findRow(scope.systems, { system })));
}

function withLeadersFirst(scope) {
  const systems = leadersFirst(scope);
  const ordered = (rows) => systems.flatMap(({ system }) => where(rows, { system }));
  const tracks = scope.tracks.map((track) => ({ ...track, entries: ordered(track.entries) }));
  return { ...scope, systems, tracks };
}

function chosenSystems() {
  if (!state.has("charted")) return null;
  try {
    return [...JSON.parse(state.get("charted"))];
  } catch {
    reject("charted", "The address’s list of charted systems cannot be read, so the leaders are drawn.");
    return null;
  }
}

function unchartedIn(scope) {
  if (scope.systems.length <= MANY_SYSTEMS) return new Set();
  const leaders = where(scope.systems, { role: "system" }).slice(0, LEADERS);
  const references = where(scope.systems, { role: "reference" });
  const names = chosenSystems() ?? valuesOf([...leaders, ...references], "system");
  return new Set(valuesOf(scope.systems, "system").filter((system) => !names.includes(system)));
}

function systemChooser(scope) {
  if (scope.systems.length <= MANY_SYSTEMS) return null;
  const entries = scope.systems;
  const names = valuesOf(charted(entries), "system");
  const targetOf = (chosen) => ({ charted: chosen && JSON.stringify(chosen) });
  const box = (entry, index) => {
    const checked = isCharted(entry);
    const next = checked ? names.filter((name) => name !== entry.system) : [...names, entry.system];
    const onchange = () => go(targetOf(next));
    return h(
      "label",
      h("input", { type: "checkbox", id: `chart-${index}`, checked, onchange }),
      systemLabel(entry),
    );
  };
  const which = chosenSystems() ? "" : ", the leaders and references";
  const summary = `Charts draw ${names.length} of ${entries.length} systems${which}. Choose others`;
  return disclosure("details.chooser", "chooser", summary, [
    controls(
      link(targetOf(null), "The leaders"),
      link(targetOf(valuesOf(entries, "system")), "All"),
      link(targetOf([]), "None"),
    ),
    h("div.boxes", entries.map(box)),
  ]);
}
