// Builds the controls, each of which shows and sets one choice.

// An option is a value, or a value and its text.
const optionPairs = (options) => options.map((option) => (Array.isArray(option) ? option : [option, option]));

// `also` holds further choices that change with this one, or is a function that gives them for a value.
function select(name, label, options, current, also = {}) {
  const pairs = optionPairs(options);
  const onchange = (event) => {
    const [value] = pairs[event.target.selectedIndex];
    carriedOver.set(name, value);
    go({ [name]: value, ...(typeof also === "function" ? also(value) : also) });
  };
  const elements = pairs.map(([, text]) => h("option", text));
  const box = h("select", { id: `pick-${name}`, onchange }, elements);
  box.selectedIndex = pairs.findIndex(([value]) => value === current);
  return field(label, box);
}

function input(name, label, attributes, also = {}) {
  const oninput = ({ target: box }) => {
    // Each track of a view has its own slider for the one threshold.
    for (const other of document.getElementsByName(name)) if (other !== box) other.value = box.value;
    edit(name, box.value, also);
  };
  const { value = state.get(name), ...rest } = attributes;
  // A slider rounds its value to the range and step that it has so far, so the value comes last.
  return field(label, h("input", { id: `set-${name}`, name, oninput, ...rest, value }));
}

const field = (label, control) => h("div.field", h("label", { for: control.id }, label), control);
