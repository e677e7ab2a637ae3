// The Training view, for networks from scratch: what each used, how it learnt, and the two diagnostics.

const [TOKENS_READ, LAG, POSITION] = ["tokens read", "lag in tokens", "position in the stream"];
// By curve, the title and the two axes.
const CURVES = Object.entries({
  loss: ["training loss", TOKENS_READ, "loss"],
  answer_accuracy: ["answers right in training", TOKENS_READ, "accuracy"],
  untrained_gradient_norm: ["gradient’s norm by lag, before training", LAG, "norm"],
  gradient_norm: ["gradient’s norm by lag, after training", LAG, "norm"],
  cell_size: ["cell state’s size along a continual stream", POSITION, "root mean square"],
  small_cell_size: ["size of the small cells along that stream", POSITION, "first decile"],
}).map(([curve, [title, x, y]]) => ({ curve, title, x, y, share: y === "accuracy" }));
const MIN_NORM = 1e-12; // a vanished gradient would flatten every other

function trainingView(scope) {
  if (!scope.curves.length) return emptyNote("This run trained no network from scratch.");
  return [
    helpText(
      "A gradient that dies before the lag that a task needs is a failure to learn. A cell that keeps growing ",
      "saturates, which is a failure to keep if accuracy falls too: the small cells may still do the work. ",
      "Attention has no cell state, and no gradient past its reach.",
    ),
    distinct(scope.costs, "benchmark").map((benchmark) => {
      const [entries, rows] = [scope.costs, scope.curves].map((own) => where(own, { benchmark }));
      const name = benchmarkName(benchmark);
      return section(
        name + (entries[0].variant ? ` (${entries[0].variant})` : ""),
        networksTable(name, entries),
        grid(CURVES.map((kind) => trainingFigure(name, kind, entries, where(rows, { curve: kind.curve })))),
      );
    }),
  ];
}

function networksTable(name, entries) {
  const row = (entry) => [
    systemLabel(entry),
    measuredCell(entry, entry.parameters, count),
    measuredCell(entry, entry.training_tokens, count),
    measuredCell(entry, entry.device_bytes, bytes),
  ];
  const head = ["System", "Parameters", "Training tokens", "State"];
  return table({ name: `${name} networks`, head, row, records: entries });
}

function trainingFigure(name, kind, entries, rows) {
  const drawn = rows.filter((row) => kind.share || row.value >= MIN_NORM);
  if (!drawn.length) return null;
  const shown = entriesIn(entries, rows);
  const number = (value) => (value < 1e-3 ? value.toExponential(1) : significant(value));
  const format = kind.share ? percent : number;
  const traces = charted(shown).map((entry) => {
    const points = where(rows, { system: entry.system }).map((row) => ({
      x: row.x,
      y: drawn.includes(row) ? row.value : null,
      text: hover(systemText(entry), `${kind.x}: ${count(row.x)}`, format(row.value)),
    }));
    return markers(entry, points, { joined: true, size: 3 });
  });
  const places = sortedValues(rows, "x");
  const cell = (entry, x) => where(rows, { system: entry.system, x }).map((row) => format(row.value));
  return figure({
    title: `${name}: ${kind.title}`,
    note: drawn.length < rows.length && `Values under ${MIN_NORM} are not drawn.`,
    traces,
    legend: systemKeys(charted(shown)),
    x: kind.x === POSITION ? logAxis(kind.x, places) : { title: kind.x },
    y: kind.share ? shareAxis(kind.y) : logAxis(kind.y, distinct(drawn, "value")),
    numbers: () => ({
      head: [capitalise(kind.x), ...shown.map(systemLabel)],
      items: places,
      row: (x) => [count(x), ...shown.map((entry) => cell(entry, x))],
      records: rows,
    }),
  });
}
