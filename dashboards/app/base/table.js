// Tables, and their export. Markdown is the table as shown; CSV and Parquet hold the rows behind it.

const cellText = (value) =>
  value == null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value);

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
  const textOf = (item) => {
    if (Array.isArray(item)) return present(item).map(textOf).join("");
    if (!(item instanceof Element)) return item.textContent ?? String(item);
    return (item.matches("small") ? " " : "") + textOf([...item.childNodes]);
  };
  const cell = (item) =>
    textOf([item])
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

// `allRows` gives the rows of every page, where only one is shown.
function table({ name, head, rows, records, allRows = () => rows }) {
  const run = chosenRun().run;
  const stem = name
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 80)
    .replace(/^-|-$/g, "");
  const whole = () => records.map((record) => ({ run, ...record }));
  const formats = [
    ["CSV", "csv", () => csvOf(whole())],
    ["Markdown", "md", () => markdownOf(head, allRows())],
    ["Parquet", "parquet", () => parquetOf(whole())],
  ];
  const buttons = formats.map(([label, suffix, make]) => {
    const onclick = () => download(`${stem}.${suffix}`, make());
    return h("button", { onclick, "aria-label": `Export ${name} as ${label}` }, label);
  });
  const line = ([first, ...rest]) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, first),
      rest.map((cell) => h("td", null, cell)),
    );
  const header = h(
    "thead",
    null,
    h(
      "tr",
      null,
      head.map((cell) => h("th", { scope: "col" }, cell)),
    ),
  );
  const body = h("table", null, header, h("tbody", null, rows.map(line)));
  return h(
    "div.table",
    { "data-name": name },
    h("div.scroll", { tabindex: 0, role: "region", "aria-label": name }, body),
    records.length > 0 && h("div.export", null, "Export", buttons),
  );
}

const absent = (why) => h("span.absent", null, why);

// An entry without a row either lacks a job or was never meant to have one.
const gap = (entry) => (entry && !entry.complete ? h("span.tag.bad", null, "missing") : absent("not run"));

function estimateCell(row, href = samplesBehind(row)) {
  const value = row.value == null ? absent("no score") : [h("b", null, valueText(row)), ` ${bandText(row)}`];
  return link(href, value, small(countText(row)));
}
