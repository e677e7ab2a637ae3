// Owns the reader's choices. They are kept in the URL's fragment, so any view can be bookmarked or sent.
// A link or a point holds a target: only the choices that it changes. So it never undoes a later choice.

// A link to samples sets these afresh. Every other choice stays until the reader changes it.
const SAMPLE_CHOICES = [
  ...["system", "track", "condition", "distance", "outcome", "failure", "stage", "metric", "from", "to", "q"],
  ...["among", "versus", "result", "page", "sample", "of"],
];
const OTHER_CHOICES = [
  ...["view", "run", "model", "budget", "variant", "charted", "paused"],
  ...["measure", "threshold", "tolerance", "bar", "ratio_bar", "a", "b", "bare"],
];
const CLOSE_SAMPLE = { sample: null, of: null };

let state = new URLSearchParams(location.hash.slice(1));
let lastEdited = null;
const linkTargets = new WeakMap();
const unusable = new Map(); // by choice: its value, and why the page cannot follow it
// The choices that the reader made here or took to another run or scope. A view that lacks one does not complain.
const carriedOver = new Map(history.state?.carriedOver);

// Every address names its run, so that it still means the same after the next night.
function addressOf(target = {}) {
  const next = new URLSearchParams(state);
  for (const [name, value] of Object.entries({ run: chosenRun().run, ...target })) {
    if (value == null || value === "") next.delete(name);
    else next.set(name, value);
  }
  next.sort();
  return `#${next}`;
}

// Another run may open on another model or budget, unless the address says which.
const toView = (view, more = {}) => ({ ...CLOSE_SAMPLE, ...(more.run && shownScope.key), view, ...more });
const toSamples = (filters) =>
  toView("samples", { ...Object.fromEntries(SAMPLE_CHOICES.map((name) => [name, null])), ...filters });

// The state is kept here and only copied to the URL, which a frame such as MLflow's viewer may not change.
function setState(address, method) {
  leavePlace(addressOf());
  state = new URLSearchParams(address.slice(1));
  try {
    if (address !== location.hash) history[method](null, "", address);
  } catch {
    // Safari refuses too, during a long drag.
  }
}

// `returns` is for a page that the reader comes back to, which opens where they left it.
function openAddress(address, { returns = false } = {}) {
  setState(address, "pushState");
  lastEdited = null;
  if (returns) returnTo(addressOf());
  schedule(render);
}

function go(target, options) {
  if (["run", "model", "budget", "variant"].some((name) => target[name] != null)) {
    for (const [name, value] of new URLSearchParams(addressOf(target).slice(1))) carriedOver.set(name, value);
  }
  openAddress(addressOf(target), options);
}

// Changes a value while its control keeps the focus: only the live regions are drawn again.
// One drag or one typed text is one step of the Back button.
function edit(name, value, also = {}) {
  setState(addressOf({ [name]: value, ...also }), name === lastEdited ? "replaceState" : "pushState");
  lastEdited = name;
  schedule(refresh);
}

function linkWith({ returns, ...attributes }, target, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(target, { returns });
  };
  const element = h("a", { ...attributes, href: addressOf(target), onclick }, children);
  linkTargets.set(element, target);
  return element;
}

const link = (target, ...children) => linkWith({}, target, ...children);

// Keeps the address of each link current, for a reader who copies it or opens it in a new tab.
function updateLinks() {
  for (const element of document.querySelectorAll("a")) {
    if (linkTargets.has(element)) element.href = addressOf(linkTargets.get(element));
  }
}

const reject = (name, reason) => unusable.set(name, { value: state.get(name), reason });

// Returns the URL's number for `name`, or null if it has none in the range.
function urlNumber(name, least = 0, most = Infinity) {
  if (!state.get(name)?.trim()) return null;
  const number = Number(state.get(name));
  if (Number.isFinite(number) && number >= least && number <= most) return number;
  const range = most === Infinity ? `of ${least} or more` : `from ${least} to ${most}`;
  reject(name, `${name}=${state.get(name)} is ignored, since it is not a number ${range}.`);
  return null;
}

// Returns the URL's value for `name` if it is among the options, or else the fallback.
function urlChoice(name, options, { fallback = options[0], noun = name } = {}) {
  if (options.includes(state.get(name))) return state.get(name);
  const shown = fallback || "the default";
  if (state.has(name) && state.get(name) !== carriedOver.get(name))
    reject(name, `There is no ${noun} ${state.get(name)} here, so ${shown} is shown.`);
  return fallback;
}

// Lists the choices that the page could not follow. Call it after the view has read them.
function unusableNotice() {
  const known = [...SAMPLE_CHOICES, ...OTHER_CHOICES, ...LIMITED.map(limitChoice)];
  for (const name of state.keys()) {
    if (!known.includes(name))
      reject(name, `The address has “${name}”, which is not a setting of this page.`);
  }
  const items = [...unusable]
    .filter(([name, { value }]) => state.get(name) === value)
    .map(([name, { reason }]) => listItem(reason, " ", link({ [name]: null }, "Remove it")));
  return items.length > 0 && h("div.problems.unusable", h("ul", items));
}
