// Tables that can be sorted and searched.

const FIRST_ROWS = 12;
const TITLES = {
  kernels: "Kernels",
  ops: "Operators",
  ranges: "Ranges",
  kernel: "Kernels",
  copy: "Copies",
  operator: "Operators",
  range: "Ranges",
};
const HEADINGS = {
  self_gpu_ns: "self GPU",
  gpu_ns: "GPU",
  gpu_share: "share",
  gpu_change_ns: "GPU change",
  change_share: "by",
  before_count: "count before",
  after_count: "count after",
};
const HOST_HEADINGS = { self_ns: "self host", total_ns: "host", mean_ns: "host mean" };

function table({ subject, columns, rows, all_rows, notes }, about) {
  const isOfSpans = subject === "ops" || subject === "ranges";
  const headingOf = (key) =>
    (isOfSpans && HOST_HEADINGS[key]) || HEADINGS[key] || key.replace(/_ns$/, "");
  const widest = columns.map((_, at) => greatest(rows.map(([, row]) => Math.abs(row[at]))));
  const cell = (figure, at) => {
    const [key, unit] = columns[at];
    if (figure === null) return element("td", {}, "–");
    const isChange = key.includes("change") && figure !== 0;
    const sign = isChange && figure > 0 ? "+" : "";
    const node = element("td", {}, sign + { duration, percent, number }[unit](figure));
    if (isChange) node.className = figure > 0 ? "slower" : "faster";
    if (at === 0 && widest[0] > 0) {
      node.classList.add("bar");
      node.style.setProperty("--share", percent(Math.abs(figure) / widest[0]));
    }
    return node;
  };
  const line = ([name, figures]) =>
    element("tr", {}, element("td", { title: wholeText(name) }, text(name)), figures.map(cell));

  let [order, limit] = [rows, FIRST_ROWS];
  const body = element("tbody");
  const fill = () => {
    const wanted = search.value.toLowerCase();
    const found = order.filter(([name]) => wholeText(name).toLowerCase().includes(wanted));
    body.replaceChildren(...found.slice(0, limit).map(line));
    more.hidden = found.length <= limit;
    more.textContent = `Show all ${found.length}`;
  };
  const search = element("input", { type: "search", placeholder: "Search", oninput: fill });
  search.ariaLabel = `Search ${TITLES[subject]}`;
  const more = element("button", { onclick: () => ((limit = Infinity), fill()) });

  const heading = (label, first, compare) => {
    const sort = () => {
      const other = first === "ascending" ? "descending" : "ascending";
      const direction = node.ariaSort === first ? other : first;
      headings.forEach((it) => (it.ariaSort = it === node ? direction : null));
      order = rows.toSorted(direction === "ascending" ? compare : (a, b) => compare(b, a));
      fill();
    };
    const node = element("th", {}, element("button", { onclick: sort }, label));
    return node;
  };
  const headings = [
    heading("name", "ascending", ([a], [b]) => text(a).localeCompare(text(b))),
    ...columns.map(([key], at) =>
      heading(headingOf(key), "descending", (a, b) => a[1][at] - b[1][at]),
    ),
  ];
  fill();
  const cut = all_rows > rows.length && `These are the top ${rows.length} of ${number(all_rows)}.`;
  const grid = element("table", {}, element("thead", {}, element("tr", {}, headings)), body);
  const scroller = element("div", { className: "scroller" }, grid);
  return section(
    subject,
    TITLES[subject],
    search,
    note(about, cut, notes.map(text)),
    scroller,
    more,
  );
}
