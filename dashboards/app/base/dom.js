// Builds elements and filters rows. Strings only become text nodes, so no data is ever read as markup.

const SVG = "http://www.w3.org/2000/svg";

// `tag` is a name with any classes, such as "p.empty". A plain object before the children holds attributes.
function h(tag, ...children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const [name, ...classes] = tag.split(".");
  const isSvg = ["svg", "path"].includes(name);
  const element = isSvg ? document.createElementNS(SVG, name) : document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...compact(children));
  return element;
}

// Flattens nested lists, and drops the gaps that conditions such as `flag && child` leave.
const compact = (children) => children.flat(Infinity).filter((child) => child || child === "");
const small = (...children) => h("small", children);
const helpText = (...children) => h("p.about", children);
const emptyNote = (...children) => h("p.empty", children);
const grid = (...figures) => h("div.grid", figures);
const controls = (...fields) => h("div.controls", fields);
const section = (title, ...children) => h("section", h("h2", title), children);
const listItem = (...children) => h("li", children);
const badTag = (text) => h("span.tag.bad", text);
const quote = (text) => h("span.quote", text);

const unique = (values) => [...new Set(values)];
const distinct = (rows, name) => unique(rows.map((row) => row[name]));
const valuesOf = (rows, name) => rows.map((row) => row[name] ?? null);
const sortedValues = (rows, name) =>
  distinct(rows, name)
    .filter((value) => value != null)
    .sort((a, b) => a - b);
const sumOfN = (rows) => rows.reduce((sum, row) => sum + row.n, 0);

function where(rows, wanted) {
  const pairs = Object.entries(wanted);
  return rows.filter((row) => pairs.every(([name, value]) => row[name] === value));
}

const findRow = (rows, wanted) => where(rows, wanted)[0];
const entriesIn = (entries, rows) => entries.filter(({ system }) => findRow(rows, { system }));
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));
