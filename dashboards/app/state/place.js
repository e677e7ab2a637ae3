// Remembers what the address does not hold: the scroll positions, the focus, and what is open or hidden.
// All of it outlasts a redraw, the Back button and a reload.

const FOCUSABLE = "main :is(a, button, summary)";
const toggles = new Map(history.state?.toggles); // by name, whether a part is shown
const places = new Map(history.state?.places); // by address, where the reader left it
let awaitedPlace = history.state?.here;
let drawnPage = null;

const isShown = (name, byDefault) => toggles.get(name) ?? byDefault;
const setShown = (name, shown) => toggles.set(name, shown);
const scrollBoxes = () => [...document.querySelectorAll(".scroll")];

function currentPlace() {
  const focused = document.activeElement;
  return {
    scrollY,
    boxes: scrollBoxes().map((box) => [box.ariaLabel, box.scrollLeft, box.scrollTop]),
    focusId: focused.id,
    focusIndex: [...document.querySelectorAll(FOCUSABLE)].indexOf(focused),
  };
}

const leavePlace = (address) => places.set(address, currentPlace());

function returnTo(address) {
  awaitedPlace = places.get(address);
}

function restoreScroll(place) {
  scrollTo(0, place.scrollY);
  for (const box of scrollBoxes()) {
    const [, left = 0, top = 0] = place.boxes.find(([name]) => name === box.ariaLabel) ?? [];
    box.scrollTo(left, top);
  }
}

// Replaces content by `draw`. The reader stays in place, unless it is another page, which opens at its top.
function keepingPlace(draw) {
  const page = JSON.stringify(["view", "sample", "of", "page"].map((name) => state.get(name)));
  const [before, hasMoved] = [currentPlace(), drawnPage != null && page !== drawnPage];
  const returned = awaitedPlace;
  [drawnPage, awaitedPlace] = [page, null];
  const control = document.activeElement;
  const top = control.getBoundingClientRect().top;
  draw();
  if (hasMoved && !returned) scrollTo(0, 0);
  else restoreScroll(returned ?? before);
  // What appears above a slider must not move it from under the pointer.
  if (!returned && control.matches("input") && control.isConnected)
    scrollBy(0, control.getBoundingClientRect().top - top);
  const focused =
    document.getElementById((returned ?? before).focusId) ??
    (returned && document.querySelectorAll(FOCUSABLE)[returned.focusIndex]) ??
    (hasMoved || !control.isConnected ? main : null);
  focused?.focus({ preventScroll: true });
}

function savePlaceForReload() {
  const saved = {
    toggles: [...toggles],
    places: [...places],
    carriedOver: [...carriedOver],
    here: currentPlace(),
  };
  try {
    history.replaceState(saved, "");
  } catch {
    // A frame such as MLflow's viewer has no history of its own.
  }
}

// Builds a part that opens and closes. `content` may be a function, which is called when it is first opened.
function disclosure(tag, name, summary, content, openByDefault = false) {
  const details = h(tag, { open: isShown(name, openByDefault) }, h("summary", summary));
  const fill = () => {
    const isLazy = typeof content === "function";
    if (details.children.length > 1 || (isLazy && !details.open)) return;
    details.append(...compact([isLazy ? content() : content]));
  };
  details.addEventListener("toggle", () => {
    if (details.open !== isShown(name, openByDefault)) setShown(name, details.open);
    fill();
  });
  fill();
  return details;
}
