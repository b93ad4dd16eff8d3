// What all charts share: plotly.js, the theme and the tooltip.

const FONT = "12px system-ui, sans-serif";
const charts = [];

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

async function unpackPlotly() {
  const base64 = atob(document.getElementById("plotly").textContent);
  const packed = new Uint8Array(base64.length).map((_, index) => base64.charCodeAt(index));
  const source = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", {}, await new Response(source).text()));
}

function themed({ xaxis, yaxis, ...layout }) {
  const axis = {
    gridcolor: colour("grid"),
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 6,
    exponentformat: "none",
  };
  return {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 8, r: 16, t: 8, b: 8 },
    showlegend: false,
    hovermode: "closest",
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, fixedrange: true, ...yaxis },
    ...layout,
  };
}

// Ticks with these labels, at 0, 1 and so on. Of many, only some are shown.
function labelledAxis(labels, most) {
  const stride = Math.ceil(labels.length / most);
  const tickvals = [...labels.keys()].filter((index) => index % stride === 0);
  const ticktext = tickvals.map((index) => inert(clipped(labels[index], 44)));
  return { tickvals, ticktext, showgrid: false };
}

function showTip({ clientX, clientY }, [title, ...lines]) {
  const tip = document.getElementById("tip");
  const rows = lines.filter(Boolean).map((line) => element("div", {}, line));
  tip.replaceChildren(element("b", {}, title), ...rows);
  tip.hidden = false;
  const left = Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24);
  const isRoomBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  const top = isRoomBelow ? clientY + 18 : clientY - tip.offsetHeight - 10;
  tip.style.translate = `${Math.max(0, left)}px ${top}px`;
}

const hideTip = () => (document.getElementById("tip").hidden = true);

// `plan` takes the width and gives `traces` and a `layout`. `describe` gives a point's tooltip.
function chart(plan, describe, handlers = {}) {
  const node = element("div", { className: "chart", onmouseleave: hideTip });
  let listeners = {
    plotly_hover: ({ event, points }) => showTip(event, describe(points[0])),
    plotly_unhover: hideTip,
    ...handlers,
  };
  node.draw = async () => {
    const { traces, layout, config } = plan(node.clientWidth);
    node.style.height = `${layout.height}px`;
    await Plotly.react(
      node,
      traces.map((trace) => ({ hoverinfo: "none", ...trace })),
      themed({ width: node.clientWidth, ...layout }),
      { displayModeBar: false, showTips: false, showAxisDragHandles: false, ...config },
    );
    for (const [name, listener] of Object.entries(listeners)) node.on(name, listener);
    listeners = {};
  };
  charts.push(node);
  return node;
}

async function drawCharts() {
  for (const node of charts) {
    await node.draw();
    // The page can be read and scrolled meanwhile.
    await new Promise((resolve) => setTimeout(resolve));
  }
}
