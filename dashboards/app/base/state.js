// Keeps all of the reader's choices in the URL's fragment, so any view can be bookmarked or sent.

// These stay set when the view changes.
const PERSISTENT = [
  "run",
  "model",
  "budget",
  "variant",
  "threshold",
  "tolerance",
  "bar",
  "ratio_bar",
  "charted",
  "paused",
];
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
const urlWith = (changes) => withChanges(state, { run: chosenRun().run, ...changes });

function viewUrl(view, changes = {}) {
  const kept = [...state].filter(([name]) => PERSISTENT.includes(name));
  // Another run may open on another model or budget, unless the address says which.
  return withChanges(kept, { run: chosenRun().run, ...(changes.run && shownScope), view, ...changes });
}

// The state is kept here and only copied to the URL, which a frame such as MLflow's viewer may not change.
function setState(fragment, method) {
  state = new URLSearchParams(fragment.slice(1));
  try {
    if (fragment !== location.hash) history[method](null, "", fragment);
  } catch {
    // Safari refuses too, during a long drag.
  }
}

function navigate(fragment) {
  setState(fragment, "pushState");
  schedule(render);
}

// Changes a value while its control keeps the focus: only the live regions are drawn again.
function setLive(changes) {
  setState(urlWith(changes), "replaceState");
  schedule(refresh);
}

function urlNumber(name) {
  const text = state.get(name);
  return text?.trim() && Number.isFinite(Number(text)) ? Number(text) : null;
}

// Returns the URL's value for `name` if it is among the options, or else the fallback.
const urlChoice = (name, options, fallback = options[0]) =>
  options.includes(state.get(name)) ? state.get(name) : fallback;

// An option is a value, or a value and its text.
const optionPairs = (options) => options.map((option) => (Array.isArray(option) ? option : [option, option]));

// `also` holds further changes to the state that come with a new choice.
function select(name, label, options, current, also = {}) {
  const pairs = optionPairs(options);
  const onchange = (event) => navigate(urlWith({ [name]: pairs[event.target.selectedIndex][0], ...also }));
  const elements = pairs.map(([, text]) => h("option", text));
  const box = h("select", { id: `pick-${name}`, onchange }, elements);
  box.selectedIndex = pairs.findIndex(([value]) => value === current);
  return field(label, box);
}

function input(name, label, attributes, also = {}) {
  const oninput = (event) => setLive({ [name]: event.target.value, ...also });
  return field(label, h("input", { id: `set-${name}`, value: state.get(name), oninput, ...attributes }));
}

const field = (label, control) => h("div.field", h("label", { for: control.id }, label), control);
