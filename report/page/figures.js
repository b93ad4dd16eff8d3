// The charts of steps, ranks and memory.

const SERIES = ["blue", "orange", "green", "purple", "red", "teal", "brown", "grey"];
const STEP_TITLE = { text: "step", font: { size: 12 }, standoff: 4 };
const PARTS = {
  compute: "compute",
  graph: "whole graphs",
  communication: "exposed communication",
  copy: "exposed copies",
  idle: "idle",
  "not-recorded": "not recorded",
};

const firstOfRange = (label) => label.split(" to ")[0];

const seriesLegend = (all) =>
  all.length > 1 && legend(all.map(({ label }, index) => [SERIES[index], text(label)]));

function stepTimes({ notes, series }) {
  const title = "Step time";
  if (series.length === 0) {
    const advice = "No steps were found. --step REGEX names a span that is one.";
    return section("steps", title, null, note(notes.length ? notes.map(text) : advice));
  }
  const points = series.flatMap((one) => one.points);
  const highest = greatest(points.map((point) => point[4]));
  const medians = points.map((point) => point[3]).sort((a, b) => a - b);
  const usual = medians[medians.length >> 1];
  const isLog = highest > 20 * usual;
  const { size, suffix } = timeUnit(isLog ? usual : highest);
  const tracesOf = ({ points }, index) => {
    const shade = colour(SERIES[index]);
    const line = (at) => ({ x: points.map((it) => it[0]), y: points.map((it) => it[at] / size) });
    const edge = { mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
    const error = (at) => points.map((it) => Math.abs(it[at] - it[3]) / size);
    const isFew = points.length <= 40;
    const band = [
      { ...edge, ...line(2) },
      { ...edge, ...line(4), fill: "tonexty", fillcolor: `${shade}38` },
    ];
    const whiskers = { array: error(4), arrayminus: error(2), width: 0, color: `${shade}70` };
    const median = {
      ...line(3),
      mode: isFew ? "lines+markers" : "lines",
      line: { color: shade, width: isFew ? 2 : 1.5 },
      customdata: points.map((point) => [index, ...point]),
      error_y: { ...whiskers, symmetric: false, thickness: 5, visible: isFew },
    };
    return isFew ? [median] : [...band, median];
  };
  const logAxis = (digits) => {
    const times = [...Array(15).keys()].flatMap((power) => digits.map((it) => it * 10 ** power));
    const ticktext = times.map((time) => duration(time).replace(/\.0+ /, " "));
    return { type: "log", tickvals: times.map((time) => time / size), ticktext };
  };
  const numbers = points.map((point) => point[0]);
  const isBrief = greatest(numbers) - Math.min(...numbers) < 12;
  const plan = () => ({
    traces: series.flatMap(tracesOf),
    layout: {
      height: 250,
      hovermode: "x",
      xaxis: {
        title: STEP_TITLE,
        showgrid: false,
        tickformat: "d",
        tickvals: isBrief ? numbers : null,
        showspikes: false,
      },
      yaxis: isLog
        ? logAxis(highest / usual < 1000 ? [1, 3] : [1])
        : { rangemode: "tozero", ticksuffix: suffix },
    },
  });
  const describe = ({ customdata: [index, first, last, least, median, most] }) => [
    stepRange(first, last) + (series.length > 1 ? `, ${text(series[index].label)}` : ""),
    least === most ? duration(median) : `median ${duration(median)}`,
    least < most && `from ${duration(least)} to ${duration(most)}`,
  ];
  const hasSpread = points.some((point) => point[4] > 1.02 * point[2]);
  const about = note(
    notes.map(text),
    hasSpread && "The shade is the range around the median.",
    isLog && "The scale is logarithmic.",
  );
  return section("steps", title, null, about, chart(plan, describe), seriesLegend(series));
}

function deviceTimes(splits, leastHeight) {
  if (splits.length === 0) return;
  const parts = Object.keys(PARTS).filter((part) => splits.some((split) => split[part] > 0));
  const whole = (split) => parts.reduce((sum, part) => sum + split[part], 0);
  const longest = greatest(splits.map(whole));
  const { size, suffix } = timeUnit(longest);
  const labels = splits.map((split) => split.label);
  const isWide = splits.length > 16;
  const trace = (part) => ({
    type: "bar",
    orientation: isWide ? "v" : "h",
    [isWide ? "x" : "y"]: [...splits.keys()],
    [isWide ? "y" : "x"]: splits.map((split) => split[part] / size),
    marker: { color: colour(part) },
    text: splits.map((it) =>
      !isWide && it[part] > 0.1 * longest ? percent(it[part] / whole(it)) : "",
    ),
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    textfont: { color: colour(part === "idle" ? "ink" : "on-slice"), size: 11 },
  });
  const times = { ticksuffix: suffix, fixedrange: true };
  // A few bars should not swell to fill the height.
  const reach = Math.max(0, leastHeight / 80 - splits.length) / 2 + 0.5;
  const layout = {
    height: isWide ? 250 : Math.max(leastHeight, 22 * splits.length + 40),
    barmode: "stack",
    bargap: splits.length > 64 ? 0 : 0.25,
    xaxis: isWide
      ? { ...labelledAxis(labels.map(firstOfRange), 4), tickangle: 0, fixedrange: true }
      : times,
    yaxis: isWide
      ? times
      : { ...labelledAxis(labels, 16), range: [splits.length - 1 + reach, -reach] },
  };
  const describe = ({ pointIndex }) => {
    const split = splits[pointIndex];
    const line = (it) =>
      `${PARTS[it]}: ${duration(split[it])}, ${percent(split[it] / whole(split))}`;
    return [split.label, ...parts.map(line)];
  };
  const plan = () => ({ traces: parts.map(trace), layout });
  const about = note("From each GPU's first work to its last. Exposed work overlaps no compute.");
  const key = legend(parts.map((part) => [part, PARTS[part]]));
  return section("devices", "Where GPU time went", null, about, chart(plan, describe), key);
}

function heatMap(map) {
  if (!map || map.rows.length * map.columns.length === 1) return;
  const abouts = {
    communication: "Time in communication kernels. A rank that the others wait for has the least.",
    compute: "Time in compute kernels.",
    step: "The time of each step.",
  };
  const has = (measure) => measure === "step" || map[measure].some((row) => row.some(Boolean));
  const measures = Object.keys(abouts).filter(has);
  let measure = map.rows.length > 1 && has("communication") ? "communication" : "step";
  const plan = () => {
    const times = map[measure].flat().filter((time) => time !== null);
    times.sort((a, b) => a - b);
    // One long step would leave all the others one colour.
    const top = times[Math.floor(0.98 * times.length)];
    const { size, suffix } = timeUnit(top);
    const gap = map.rows.length <= 32 && map.columns.length <= 64 ? 2 : 0;
    const trace = {
      type: "heatmap",
      z: map[measure].map((row) => row.map((time) => time && time / size)),
      zmin: times[0] / size,
      zmax: Math.max(top, 1.05 * times[0]) / size,
      xgap: gap,
      ygap: gap,
      hoverongaps: false,
      colorscale: ["cold", "warm", "hot"].map((name, index) => [index / 2, colour(name)]),
      colorbar: { thickness: 10, outlinewidth: 0, ticksuffix: suffix, nticks: 4, ypad: 0 },
    };
    const steps = labelledAxis(
      map.columns.map(([first]) => String(first)),
      16,
    );
    const layout = {
      height: Math.min(460, Math.max(130, 22 * map.rows.length + 60)),
      xaxis: { ...steps, ticks: "", title: STEP_TITLE },
      yaxis: { ...labelledAxis(map.rows.map(firstOfRange), 16), ticks: "", autorange: "reversed" },
    };
    return { traces: [trace], layout };
  };
  const describe = ({ pointIndex: [row, column] }) => [
    `${map.rows[row]}, ${stepRange(...map.columns[column])}`,
    ...measures.map((it) => `${it}: ${duration(map[it][row][column])}`),
  ];
  const [node, about] = [chart(plan, describe), note(abouts[measure])];
  const choose = (index) => {
    measure = measures[index];
    about.textContent = abouts[measure];
    node.draw();
  };
  const buttons = choice(measures, choose, measures.indexOf(measure));
  return section("heat-map", "By rank and step", buttons, about, node);
}

function memory({ shown, all, end_ns }) {
  if (shown.length === 0) {
    return section(
      "memory",
      "Memory",
      null,
      note("The input has no record of how much memory was in use."),
    );
  }
  const points = shown.flatMap((curve) => curve.points);
  const end = Math.max(end_ns, greatest(points.map((point) => point[0])));
  const [time, room] = [timeUnit(end), byteUnit(greatest(points.flatMap((it) => it.slice(1))))];
  const tracesOf = ({ points: own }, index) => {
    const points = [...own, own.at(-1).with(0, end)];
    const curve = (at, style) => ({
      mode: own.length > 1 ? "lines" : "lines+markers",
      x: points.map((point) => point[0] / time.size),
      y: points.map((point) => point[at] / room.size),
      line: { shape: "hv", width: 1.5, color: colour(SERIES[index]), ...style },
      customdata: points.map((point) => [index, ...point]),
    });
    const fill = shown.length <= 2 && { fill: "tozeroy", fillcolor: `${colour(SERIES[index])}28` };
    return [{ ...curve(1), ...fill }, ...(reserves(own) ? [curve(2, { dash: "dot" })] : [])];
  };
  const reserves = (points) => points.some(([, allocated, reserved]) => reserved > allocated);
  const plan = () => ({
    traces: shown.flatMap(tracesOf),
    layout: {
      height: 240,
      xaxis: { ticksuffix: time.suffix, showgrid: false },
      yaxis: { ticksuffix: room.suffix, rangemode: "tozero" },
    },
  });
  const describe = ({ customdata: [index, at, allocated, reserved] }) => [
    `${text(shown[index].label)}, at ${duration(at)}`,
    `allocated: ${bytes(allocated)}`,
    reserved > 0 && `reserved: ${bytes(reserved)}`,
  ];
  const about = note(
    "Bytes allocated, from the start of the run.",
    reserves(points) && "The dotted line is what the allocator has reserved.",
    all > shown.length && `These are the ${shown.length} highest of ${number(all)}.`,
  );
  const key = legend(shown.map(({ label }, index) => [SERIES[index], text(label)]));
  return section("memory", "Memory", null, about, chart(plan, describe), key);
}
