// Marks a run in progress as partial, and reloads the page when it has been rebuilt.

const POLL_MS = 3000;
let isOutdated = false;

const isRunning = () => chosenRun().status === "running";

// The script that is written beside the page calls this, with the newest page's build.
window.pageBuilt = (build) => {
  if (build === CATALOG.build || !isRunning()) return;
  if (!state.has("paused") && !isReaderBusy()) return reloadInPlace();
  isOutdated = true;
  document.getElementById("outdated")?.removeAttribute("hidden");
};

// Whether a reload would interrupt the reader.
const isReaderBusy = () =>
  document.activeElement.matches("select, input:not([type=checkbox])") || !getSelection().isCollapsed;

function reloadInPlace() {
  setState(addressOf(), "replaceState");
  location.reload();
}

function askForBuild() {
  if (!CATALOG.build || !isRunning() || document.hidden) return;
  const remove = (event) => event.target.remove();
  document.head.append(h("script", { src: `build.js?${Date.now()}`, onload: remove, onerror: remove }));
}

function partialNotice() {
  if (!isRunning()) return null;
  const onchange = (event) => edit("paused", event.target.checked ? null : 1);
  const follow = h("input", { type: "checkbox", id: "follow", checked: !state.has("paused"), onchange });
  const button = h(
    "button",
    { id: "outdated", hidden: !isOutdated, onclick: reloadInPlace },
    "Show newer results",
  );
  return h(
    "div.partial",
    h("span", h("b", "Partial results."), " This run is still going, so every number may change."),
    CATALOG.build && [h("label", follow, " Reload as ", h("code", "memhorizon ui"), " adds results"), button],
  );
}
