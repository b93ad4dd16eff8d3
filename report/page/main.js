// Puts the page together.

function headline() {
  const fact = ({ figure, caption, outcome }) =>
    element(
      "div",
      {},
      element("b", { className: outcome ?? "" }, figure),
      caption.map((line) => element("span", {}, text(line))),
    );
  const warnings = report.warnings.map((it) => element("li", {}, text(it)));
  return element(
    "header",
    {},
    element("h1", {}, element("span", {}, "kerntape"), text(report.title)),
    element("div", { className: "facts" }, report.facts.map(fact)),
    warnings.length > 0 && element("ul", { className: "warnings" }, warnings),
  );
}

const withCode = (advice) =>
  advice.split("`").map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));

function findings(kinds) {
  const item = ({ kind, messages: [worst, ...others], count, advice, at_stake_ns }) => {
    const unlisted = count - 1 - others.length;
    const alike = element(
      "details",
      {},
      element("summary", {}, `${number(count - 1)} more like it`),
      others.map((it) => element("p", {}, text(it))),
      unlisted > 0 &&
        element("p", {}, `kerntape summary --json lists the other ${number(unlisted)}.`),
    );
    const stake = at_stake_ns === null ? "about the record" : `${duration(at_stake_ns)} at stake`;
    return element(
      "li",
      {},
      element(
        "div",
        {},
        element(
          "b",
          {},
          kind.replaceAll("_", " ").replace(/[cg]pu/, (it) => it.toUpperCase()),
        ),
        note(stake),
      ),
      element(
        "div",
        {},
        element("p", {}, text(worst)),
        advice !== null && element("p", { className: "note" }, "Try: ", withCode(text(advice))),
        count > 1 && alike,
      ),
    );
  };
  const list = kinds.length
    ? element("ol", {}, kinds.map(item))
    : note("Nothing stands out in what was recorded.");
  return section("findings", "Findings", null, list);
}

function ofRun() {
  const own = "Self times leave out those nested in each.";
  const hasSteps = report.steps.series.length > 0;
  const overview = [stepTimes(report.steps), deviceTimes(report.devices, hasSteps ? 250 : 110)];
  return [
    findings(report.findings),
    ...(hasSteps ? [element("div", { className: "pair" }, overview)] : overview),
    heatMap(report.heat_map),
    flameGraph(report.flame),
    ...report.timelines.map(timeline),
    ...report.tables.map((it) => table(it, it.subject !== "kernels" && own)),
    memory(report.memory),
  ];
}

function ofDiff() {
  const about = `The largest change comes first. Times are ${report.per_step ? "per step" : "of whole runs"}.`;
  return [stepTimes(report.steps), ...report.tables.map((it) => table(it, about))];
}

const main = document.querySelector("main");
document.title = `${text(report.title)} · kerntape`;
main.append(headline(), ...(report.about === "run" ? ofRun() : ofDiff()).filter(Boolean));

await unpackPlotly();
await drawCharts();
main.ariaBusy = false;

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(drawCharts, 200);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
