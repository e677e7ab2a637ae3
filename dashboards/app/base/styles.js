// Gives each system the same colour, marker and label in every chart and table.

const STYLES = new Map(CATALOG.styles);
const GUIDE_COLOUR = "#4b5563";
const SHAPES = {
  circle: "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
  square: "M-4-4h8v8h-8z",
  diamond: "M0-5.5 5.5 0 0 5.5-5.5 0z",
  "triangle-up": "M0-5 5.5 4H-5.5z",
  "triangle-down": "M0 5 5.5-4H-5.5z",
  cross: "M-2-5h4v3h3v4H2v3h-4V2h-3v-4h3z",
  pentagon: "M0-5.3 5-1.6 3.1 4.3H-3.1L-5-1.6z",
  hourglass: "M-4.5-4.5h9l-9 9h9z",
};
const DASHES = { solid: "none", dash: "6 3", dot: "2 2", dashdot: "6 2 2 2" };

// Lists the reasons for which an entry is not ranked.
const flagsOf = (entry) => entry.unranked?.split(", ") ?? [];

function styleOf(entry) {
  const [colour, marker] = STYLES.get(entry.system);
  if (entry.ranked) return { colour, marker, dash: "solid", symbol: marker, filled: true };
  return { colour, marker, dash: entry.role === "system" ? "dot" : "dash", symbol: `${marker}-open` };
}

function systemText(entry) {
  const flags = flagsOf(entry);
  return flags.length ? `${entry.system} [${flags.join(", ")}]` : entry.system;
}

// Shortens a chart's label as far as needed, but never to that of another system.
function shortName(system, entries, most = 44) {
  const names = unique([...distinct(entries, "system"), ...uncharted]);
  const optionsOf = (name) => name.match(/\((.*)\)$/s)?.[1].split(", ") ?? [];
  const withOptions = (name, options) => (options.length ? `${bareName(name)}(${options.join(", ")})` : name);
  const withoutShared = (name) => {
    const namesakes = names.filter((other) => bareName(other) === bareName(name));
    const own = optionsOf(name).filter(
      (option) => !namesakes.every((other) => optionsOf(other).includes(option)),
    );
    return own.length < optionsOf(name).length ? withOptions(name, [...own, "…"]) : name;
  };
  const withShortValues = (name) =>
    withOptions(
      name,
      optionsOf(withoutShared(name)).map((option) => option.replace(/=.{4,}(.{12})$/u, "=…$1")),
    );
  // A number or a flag says nothing without its option's name.
  const withBareValues = (name) =>
    withOptions(
      name,
      optionsOf(withShortValues(name)).map((option) =>
        option.replace(/^\w+=(?![\d.-]|true|false|none)/i, ""),
      ),
    );
  const withoutMiddle = (name) => {
    const letters = [...withBareValues(name)];
    if (letters.length > most) letters.splice(most / 2, letters.length - most + 1, "…");
    return letters.join("");
  };
  const isOwn = (form) => names.every((name) => name === system || form(name) !== form(system));
  const forms = [withoutShared, withShortValues, withBareValues, withoutMiddle]
    .filter(isOwn)
    .map((form) => form(system));
  return [system, ...forms].find((text) => text.length <= most) ?? forms.at(-1) ?? system;
}

const bareName = (system) => system.split("(")[0];

function swatch({ colour, marker, dash, filled }) {
  const half = dash ? 13 : 7;
  const box = { viewBox: `${-half} -7 ${2 * half} 14`, width: 2 * half, height: 14, "aria-hidden": "true" };
  const line = dash && h("path", { d: "M-13 0H13", "stroke-dasharray": DASHES[dash] });
  const point = marker && h("path", { d: SHAPES[marker], fill: filled ? colour : "#fff" });
  return h("svg", { ...box, stroke: colour, "stroke-width": 1.5 }, line, point);
}

const tags = (flags) =>
  flags.map((mark) => [" ", h(/reference|control/.test(mark) ? "span.tag" : "span.tag.bad", mark)]);

const systemLabel = (entry) =>
  h("span.system", swatch({ ...styleOf(entry), dash: null }), entry.system, tags(flagsOf(entry)));
