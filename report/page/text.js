// Text and figures. Text from a trace reaches the document only as text nodes, or through `inert`.

const report = JSON.parse(document.getElementById("data").textContent);

// Spells out the letters that would be invisible, or would reorder their neighbours.
const spelled = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (it) => `\\u{${it.codePointAt(0).toString(16)}}`);
const text = (id) => spelled(report.texts[id][0]);
const wholeText = (id) => spelled(report.texts[id].at(-1));

// Plotly reads its labels as a kind of HTML.
const inert = (label) => label.replace(/[<>&]/g, (it) => `&#${it.charCodeAt(0)};`);

const clipped = (label, letters) =>
  label.length > letters ? `${label.slice(0, letters - 1).toWellFormed()}…` : label;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// The largest unit that `amount` has a whole one of, and its size.
function unitOf(amount, units) {
  const power = Math.floor(Math.log10(Math.max(1, Math.abs(amount) * 1.00005)) / 3);
  const index = Math.min(power, units.length - 1);
  return { suffix: ` ${units[index]}`, size: 1000 ** index };
}

const timeUnit = (ns) => unitOf(ns, ["ns", "us", "ms", "s"]);
const byteUnit = (bytes) => unitOf(bytes, ["B", "kB", "MB", "GB", "TB"]);

function scaled(amount, { suffix, size }) {
  const figure = amount / size;
  return figure.toFixed(size === 1 ? 0 : Math.abs(figure) < 9.995 ? 2 : 1) + suffix;
}

const duration = (ns) => scaled(ns, timeUnit(ns));
const bytes = (amount) => scaled(amount, byteUnit(amount));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (figure) => figure.toLocaleString("en", { maximumFractionDigits: 2 });
const stepRange = (first, last) => (first === last ? `step ${first}` : `steps ${first} to ${last}`);
const greatest = (figures) => figures.reduce((a, b) => Math.max(a, b), 0);

const note = (...sentences) =>
  element("p", { className: "note" }, sentences.flat().filter(Boolean).join(" "));

// A row of buttons, of which one is pressed.
function choice(labels, choose, first = 0) {
  const press = (chosen) => buttons.forEach((it, index) => (it.ariaPressed = index === chosen));
  const buttons = labels.map((label, index) =>
    element("button", { onclick: () => (press(index), choose(index)) }, label),
  );
  press(first);
  return labels.length > 1 && element("div", { className: "choice" }, buttons);
}

// Takes pairs of a colour's name in the style sheet and a label.
function legend(entries) {
  const entry = ([colour, label]) =>
    element("span", {}, element("i", { style: `background: var(--${colour})` }), label);
  return element("div", { className: "legend" }, entries.map(entry));
}

function section(id, title, controls, ...content) {
  const heading = element("header", {}, element("h2", {}, title), controls);
  return element("section", { id }, heading, ...content);
}
