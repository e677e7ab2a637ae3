// Builds and exports tables. Markdown is the table as shown; CSV and Parquet hold its numbers, unrounded.

const LONG_TABLE = 16; // rows

const cellText = (value) =>
  value && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");

function csvOf(records) {
  const cell = (value) => {
    // A spreadsheet would run such text as a formula, quoted or not.
    const risky = typeof value === "string" && /^\s*[=+\-@＝＋－＠]|^[\t\r\n]/.test(value);
    const text = (risky ? "'" : "") + cellText(value);
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const names = Object.keys(records[0]);
  const lines = [names, ...records.map((record) => names.map((name) => record[name]))];
  return `\ufeff${lines.map((line) => line.map(cell).join(",")).join("\r\n")}\r\n`;
}

function markdownOf(head, rows) {
  const textOf = (node) => {
    if (Array.isArray(node)) return compact(node).map(textOf).join("");
    if (!(node instanceof Element)) return node.textContent ?? String(node);
    return (node.matches("small") ? " " : "") + textOf([...node.childNodes]);
  };
  const cell = (node) =>
    textOf([node])
      .replace(/\s+/g, " ")
      .trim()
      .replace(/[\\`*_|<>&~$[\]]/g, "\\$&");
  const line = (cells) => `| ${cells.map(cell).join(" | ")} |\n`;
  return `${line(head)}|${"---|".repeat(head.length)}\n${rows.map(line).join("")}`;
}

function download(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const jobAt = (budget) => findRow(shownScope.jobs, { budget: budget ?? shownScope.key.budget });

// An export leaves the page, so it must say what W is. Another run's distances may have another unit.
function withUnits(record) {
  const { window, distance_unit } = jobAt(record.budget);
  return { run: chosenRun().run, ...record, window, ...(!record.run && { distance_unit }) };
}

function unitsLine(records) {
  if (unique(records.map((record) => jobAt(record.budget).window)).length > 1)
    return "W is the window, in tokens.";
  const { window, distance_unit: unit } = jobAt(records[0].budget);
  return `W, the window, is ${count(window)} tokens${unit === window ? "" : `, and u is ${count(unit)}`}.`;
}

// `row` gives the cells of each of the `items`. Exports are whole, even if only some items are `shown`.
function table({ name, head, row, records, items = records, shown = items }) {
  const stem = name
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 150)
    .replace(/^-|-$/g, "");
  const exported = () => records.map(withUnits);
  const formats = [
    ["CSV", "csv", () => csvOf(exported())],
    ["Markdown", "md", () => `${markdownOf(head, items.map(row))}\n${unitsLine(records)}\n`],
    ["Parquet", "parquet", () => parquetOf(exported())],
  ];
  const buttons = formats.map(([label, suffix, make]) => {
    const onclick = () => download(`${stem}.${suffix}`, make());
    return h("button", { onclick, "aria-label": `Export ${name} as ${label}` }, label);
  });
  const dataCell = (cell, index) => (index ? h("td", cell) : h("th", { scope: "row" }, cell));
  const line = (item, index) => h("tr", row(item, index).map(dataCell));
  const headings = head.map((cell) => h("th", { scope: "col" }, cell));
  // A table that has no pages scrolls under its headings, so that what follows it is not buried.
  const isLong = shown === items && items.length > LONG_TABLE;
  const body = h("table", h("thead", h("tr", headings)), h("tbody", shown.map(line)));
  return h(
    "div.table",
    { "data-name": name },
    h(isLong ? "div.scroll.long" : "div.scroll", { tabindex: 0, role: "region", "aria-label": name }, body),
    records.length > 0 && h("div.export", "Export", buttons),
  );
}

// Returns the columns that say whose result a record is.
function entryColumns({ model, budget, benchmark, variant, system, role, ranked, unranked }) {
  return { model, budget, benchmark, variant, system, role, ranked, unranked };
}

const absent = (why) => h("span.absent", why);

// An entry without a row either has an unfinished job, or was never planned for it.
const missingCell = (entry) => (entry && !entry.complete ? missingTag() : absent("not run"));
const missingTag = () => (isRunning() ? absent("no result yet") : badTag("missing"));

// Lays out a row for each system. A column is a heading, and the values that pick its record.
function bySystem(entries, records, columns, cell = estimateCell) {
  const cellOf = (entry, wanted) => {
    const record = findRow(records, { system: entry.system, ...wanted });
    return record ? cell(record) : missingCell(entry);
  };
  const row = (entry) => [systemLabel(entry), ...columns.map(([, wanted]) => cellOf(entry, wanted))];
  return { head: ["System", ...columns.map(([heading]) => heading)], row, items: entries, records };
}

const flaggedCell = (row, cell) => (row ? [cell(row), tags(flagsOf(row))] : absent("no result"));

function estimateCell(row, target = samplesOf(row)) {
  const value = row.value == null ? absent("no score") : [h("b", valueText(row)), ` ${bandText(row)}`];
  return [link(target, value), small(countText(row))];
}
