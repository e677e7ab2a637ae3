// All that the reader has chosen is in the URL's fragment, so any view can be bookmarked or sent.

// These outlive a change of view.
const LASTING = ["run", "model", "budget", "variant", "threshold", "tolerance"];
let state = new URLSearchParams(location.hash.slice(1));
let shownScope = {};

function withChanges(start, changes) {
  const next = new URLSearchParams(start);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") next.delete(name);
    else next.set(name, value);
  }
  return `#${next}`;
}

// Every address names its run, so that it still means the same after the next night.
const here = (changes) => withChanges(state, { run: chosenRun().run, ...changes });

function address(view, changes = {}) {
  const kept = [...state].filter(([name]) => LASTING.includes(name));
  // Another run may open on another model or budget, unless the address says which.
  return withChanges(kept, { run: chosenRun().run, ...(changes.run && shownScope), view, ...changes });
}

// The state is kept here and only copied to the URL, which a frame such as MLflow's viewer may not change.
function remember(fragment, method) {
  state = new URLSearchParams(fragment.slice(1));
  try {
    if (fragment !== location.hash) history[method](null, "", fragment);
  } catch {
    // Safari refuses too, during a long drag.
  }
}

function go(fragment) {
  remember(fragment, "pushState");
  schedule(render);
}

// Changes a value while its control keeps the focus: only the live regions are drawn again.
function adjust(changes) {
  remember(here(changes), "replaceState");
  schedule(refresh);
}

function numberIn(name) {
  const text = state.get(name);
  return text?.trim() && Number.isFinite(Number(text)) ? Number(text) : null;
}

// A name in the URL that is not on offer gives way to the default.
const chosen = (name, options, fallback = options[0]) =>
  options.includes(state.get(name)) ? state.get(name) : fallback;

function select(name, label, options, current, change = (value) => go(here({ [name]: value }))) {
  const items = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const onchange = (event) => change(items[event.target.selectedIndex][0]);
  const box = h(
    "select",
    { id: `pick-${name}`, onchange },
    items.map(([, text]) => h("option", null, text)),
  );
  box.selectedIndex = items.findIndex(([value]) => value === current);
  return field(label, box);
}

function input(name, label, attributes, also = {}) {
  const oninput = (event) => adjust({ [name]: event.target.value, ...also });
  return field(label, h("input", { id: `set-${name}`, value: state.get(name), oninput, ...attributes }));
}

const field = (label, control) => h("div.field", null, h("label", { for: control.id }, label), control);
