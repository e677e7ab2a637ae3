// Builds elements. Strings only ever become text nodes, so nothing from the data is read as markup.

function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === "");
const small = (...children) => h("small", null, children);
const about = (...children) => h("p.about", null, children);
const nothing = (...children) => h("p.empty", null, children);
const grid = (...figures) => h("div.grid", null, figures);
const controls = (...fields) => h("div.controls", null, fields);
const section = (title, ...children) => h("section", null, h("h2", null, title), children);
const link = (href, ...children) => h("a", { href }, children);

const unique = (values) => [...new Set(values)];
const column = (rows, name) => unique(rows.map((row) => row[name]));
const ascending = (numbers) => [...numbers].sort((a, b) => a - b);
const total = (rows) => rows.reduce((sum, row) => sum + row.n, 0);

function where(rows, wanted) {
  const pairs = Object.entries(wanted);
  return rows.filter((row) => pairs.every(([name, value]) => row[name] === value));
}
