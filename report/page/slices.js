// Rows of slices that can be zoomed into: the flame graph and the timelines.

const ROW_HEIGHT = 21;
const NARROWEST_PX = 3;
const KIND_LABELS = { call: "API call", python: "Python", "other-step": "another step's" };

const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: FONT });

function fitted(label, pixels) {
  if (pixels < 24) return "";
  const excess = (letters) => ruler.measureText(clipped(label, letters)).width / (pixels - 8);
  let letters = label.length;
  while (letters > 0 && excess(letters) > 1) letters = Math.floor(letters / excess(letters));
  return letters < Math.min(4, label.length) ? "" : inert(clipped(label, letters));
}

function unpackRow({ slices }, row) {
  let start = 0;
  const unpack = ([gap, length, name, kind, count]) => {
    start += gap;
    return { row, start, end: start + length, name, kind: report.kinds[kind], count };
  };
  return slices.map(unpack).sort((a, b) => a.start - b.start);
}

// The slices of a row that lie in view. Those too narrow to tell apart become one bar.
function barsOf(slices, [from, to], pixel) {
  const bars = [];
  for (const slice of slices.filter((it) => it.end >= from && it.start <= to)) {
    const last = bars.at(-1);
    const isNarrow = slice.end - slice.start < NARROWEST_PX * pixel;
    if (isNarrow && last?.isNarrow && last.kind === slice.kind && slice.start < last.end + pixel) {
      Object.assign(last, { end: Math.max(last.end, slice.end), isCrowd: true });
    } else {
      bars.push({ ...slice, isNarrow });
    }
  }
  return bars;
}

// `describe` gives the lines about a slice. `show` on the result puts other rows in its place.
function sliceChart(first, { isTimeline, describe }) {
  let view, rows, range, bars;
  const key = element("div");
  const take = (next) => {
    [view, rows, range] = [next, next.rows.map(unpackRow), [0, Math.max(1, next.length_ns)]];
    const kinds = new Set(rows.flat().map((slice) => slice.kind));
    const shown = report.kinds.filter((kind) => kinds.has(kind));
    key.replaceChildren(legend(shown.map((kind) => [kind, KIND_LABELS[kind] ?? kind])));
  };
  const zoom = (from, to) => {
    range = [Math.max(0, from), Math.min(view.length_ns, Math.max(to, from + 100))];
    hideTip();
    return node.draw();
  };
  const widen = (factor) => {
    const margin = ((range[1] - range[0]) * (factor - 1)) / 2;
    return zoom(range[0] - margin, range[1] + margin);
  };
  const reset = () => zoom(0, view.length_ns);
  const unit = () => timeUnit(view.length_ns / 2);

  const plan = (width) => {
    const margin = isTimeline ? { l: 170, r: 20, t: 4, b: 26 } : { l: 0, r: 0, t: 0, b: 0 };
    const pixel = (range[1] - range[0]) / (width - margin.l - margin.r);
    const { size, suffix } = unit();
    bars = rows.flatMap((slices) => barsOf(slices, range, pixel));
    const left = (bar) => Math.max(bar.start, range[0]);
    const pixels = (bar) => (Math.min(bar.end, range[1]) - left(bar)) / pixel;
    // A gap parts a wide slice from the next.
    const drawn = (bar) => Math.max(0.7, pixels(bar) - (bar.isNarrow ? 0 : 0.8));
    const colours = Object.fromEntries(report.kinds.map((kind) => [kind, colour(kind)]));
    // A crowd is paler, so that it is not taken for one long slice.
    const fill = (bar) => colours[bar.kind] + (bar.isCrowd ? "a8" : "");
    const lanes = [...view.rows.keys()].filter((row) => view.rows[row].label !== null);
    const rule = { type: "line", xref: "paper", x0: 0, x1: 1, line: { color: colour("grid") } };
    const trace = {
      type: "bar",
      orientation: "h",
      width: 0.88,
      y: bars.map((bar) => bar.row),
      base: bars.map((bar) => left(bar) / size),
      x: bars.map((bar) => (drawn(bar) * pixel) / size),
      marker: { color: bars.map(fill), line: { width: 0 } },
      text: bars.map((bar) => (bar.isNarrow ? "" : fitted(text(bar.name), pixels(bar)))),
      textposition: "inside",
      insidetextanchor: "start",
      constraintext: "none",
      textangle: 0,
      textfont: { color: colour("on-slice"), size: 12 },
    };
    const layout = {
      height: rows.length * ROW_HEIGHT + margin.t + margin.b,
      margin,
      barmode: "overlay",
      dragmode: "zoom",
      shapes: lanes.slice(1).map((row) => ({ ...rule, y0: row - 0.5, y1: row - 0.5 })),
      xaxis: {
        visible: isTimeline,
        range: range.map((time) => time / size),
        ticksuffix: suffix,
        automargin: false,
      },
      yaxis: {
        range: [rows.length - 0.5, -0.5],
        tickvals: lanes,
        ticktext: lanes.map((row) => inert(clipped(text(view.rows[row].label), 22))),
        showgrid: false,
        automargin: false,
      },
    };
    return { traces: [trace], layout, config: { doubleClick: false } };
  };
  const tooltip = ({ pointIndex }) => {
    const bar = bars[pointIndex];
    if (bar.isCrowd) return ["Several narrow slices", "Click to zoom in"];
    return [wholeText(bar.name), ...describe(bar)];
  };
  const node = chart(plan, tooltip, {
    plotly_click: ({ points }) => {
      const { start, end } = bars[points[0].pointIndex];
      const margin = isTimeline ? (end - start) / 10 : 0;
      zoom(start - margin, end + margin);
    },
    plotly_doubleclick: reset,
    plotly_relayout: ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
      if (from !== undefined) zoom(from * unit().size, to * unit().size);
    },
  });
  take(first);
  const buttons = [
    element("button", { onclick: () => widen(3) }, "Zoom out"),
    element("button", { onclick: reset }, "Reset"),
  ];
  return {
    content: [node, element("div", { className: "below" }, key, element("div", {}, buttons))],
    show: (next) => (take(next), node.draw()),
  };
}

function flameGraph(rows) {
  if (rows.length === 0) return;
  const [[, whole]] = rows[0].slices;
  const describe = ({ start, end, count }) => [
    `${duration(end - start)}, ${percent((end - start) / whole)} of GPU time`,
    `GPU events: ${number(count)}`,
  ];
  const { content } = sliceChart({ rows, length_ns: whole }, { isTimeline: false, describe });
  const about =
    "Kernels and copies under what launched them, summed over the run. Click to zoom in.";
  return section("flame", "GPU time down the event tree", null, note(about), content);
}

function timeline({ title, views }, index) {
  if (views[0].rows.length === 0) return;
  const describe = ({ start, end, count, kind }) => [
    count > 1 && `and ${number(count - 1)} shorter events beside it`,
    kind === "unfinished" ? "Never ended" : duration(end - start),
    `Starts at ${duration(start)}`,
  ];
  const caption = ({ notes, options }) => [
    note(notes, "Drag or click to zoom in, and drag with Shift to pan."),
    element(
      "p",
      { className: "note" },
      "In full: ",
      element("code", {}, `kerntape view ${options}RUN`),
    ),
  ];
  const about = element("div", { className: "caption" }, caption(views[0]));
  const { content, show } = sliceChart(views[0], { isTimeline: true, describe });
  const ranks = choice(
    views.map((view) => view.label),
    (chosen) => (about.replaceChildren(...caption(views[chosen])), show(views[chosen])),
  );
  return section(`timeline-${index}`, title, ranks, about, content);
}
