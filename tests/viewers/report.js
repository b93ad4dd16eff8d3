// Runs in a page of `kerntape report`.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

async function until(condition, seconds) {
  const deadline = Date.now() + 1000 * seconds;
  while (!condition() && Date.now() < deadline) await new Promise((it) => setTimeout(it, 20));
  return Boolean(condition());
}

// What is on the page once it is drawn.
async function look() {
  const MARKS = ".barlayer .point path, .scatterlayer .js-line, .scatterlayer .point, .hm image";
  const isDrawn = await until(() => document.querySelector("main").ariaBusy === "false", 60);
  const contents = (section) => ({
    text: section.textContent,
    marks: all(MARKS, section).length,
    rows: all("tbody tr", section).length,
  });
  return {
    drawn: isDrawn,
    title: document.title,
    facts: all(".facts > div").map((fact) => fact.innerText),
    sections: Object.fromEntries(all("section").map((it) => [it.id, contents(it)])),
    // No part of the page is any of these, so only a name could have made one.
    planted: all("img, a, iframe, marquee").length + all("script").length - 4,
    background: getComputedStyle(document.body).backgroundColor,
    overflows: document.documentElement.scrollWidth > innerWidth,
    height: document.documentElement.scrollHeight,
  };
}

const charted = () => all(".chart").map((chart) => chart.closest("section").id);

// Where to point in a chart: at a wide bar in its last row, or else at a point or a cell.
function target(id) {
  const section = document.getElementById(id);
  section.scrollIntoView({ block: "center" });
  const boxes = (selector) => all(selector, section).map((it) => it.getBoundingClientRect());
  const bars = boxes(".barlayer .point path").filter((box) => box.width > 4 && box.height > 4);
  const [line] = all(".scatterlayer .js-line", section);
  if (line) {
    const { x, y } = line.getPointAtLength(0).matrixTransform(line.getScreenCTM());
    return [x + 1, y];
  }
  const [box] = [
    ...bars.sort((a, b) => b.y - a.y || b.width - a.width),
    ...boxes(".point, .hm image"),
  ];
  return [box.x + box.width / 2 + 2, box.y + box.height / 2 + 2];
}

async function tip() {
  const tip = document.getElementById("tip");
  return (await until(() => !tip.hidden, 5)) ? tip.innerText : null;
}

function shownRange(id) {
  const [from, to] = document.querySelector(`#${id} .chart`).layout.xaxis.range;
  return to - from;
}

async function zoomed(id, before) {
  await until(() => shownRange(id) !== before, 5);
  return shownRange(id);
}

// Each table's names: as they come, by name, by falling count, and those with `gemm` in them.
function sortAndSearch() {
  const tables = all("section:has(table)").map((section) => {
    const names = () => all("tbody td:first-child", section).map((cell) => cell.textContent);
    const sortedBy = (heading) => {
      all("th button", section)
        .find((it) => it.textContent.startsWith(heading))
        .click();
      return names();
    };
    const orders = { first: names(), by_name: sortedBy("name"), by_count: sortedBy("count") };
    const search = section.querySelector("input");
    search.value = "gemm";
    search.dispatchEvent(new Event("input"));
    return [section.id, { ...orders, found: names() }];
  });
  return Object.fromEntries(tables);
}
