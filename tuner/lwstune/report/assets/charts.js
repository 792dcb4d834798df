// What the charts share.

// In pixels: what a character of a title takes at most, and what the other axis takes from the title's room.
const CHARACTER_WIDTH = 7.5, TICK_ROOM = 56;

// Plotly loads last, so that the tables can be read meanwhile.
const withPlotly = (draw) => (window.Plotly ? draw() : addEventListener("DOMContentLoaded", draw));

// Plotly reads a little HTML in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const hoverText = (...lines) => lines.map((line) => plain(shortened(line, 70))).join("<br>");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function clear(container) {
  container.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  container.replaceChildren();
}

function plot(target, traces, { xaxis, yaxis, ...layout }) {
  const axis = ({ title, ...rest }, room) => ({
    automargin: true, fixedrange: true, zeroline: false, gridcolor: colour("line"), ticklabelstandoff: 4,
    title: { text: title && plain(shortened(title, Math.floor((room - TICK_ROOM) / CHARACTER_WIDTH))), standoff: 6, font: { size: 12 } }, ...rest,
  });
  const style = {
    height: 280,
    margin: { l: 8, r: 12, t: 12, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("muted"), font: { color: colour("ink") }, align: "left" },
    showlegend: false,
    dragmode: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    ...layout,
  };
  target.style.height = `${style.height}px`;
  const hovering = traces.map((trace) => ({ hoverinfo: trace.hovertext ? "text" : "skip", ...trace }));
  Plotly.newPlot(target, hovering, { ...style, xaxis: axis(xaxis, target.clientWidth), yaxis: axis(yaxis, style.height) }, { displayModeBar: false, responsive: true });
}

// How many characters of a label fit beside a chart.
const labelRoom = (target) => Math.max(12, Math.floor(target.clientWidth / 15));

// An axis of names, by position, since Plotly would merge equal names and parse those that look like numbers.
const namedAxis = (names, more = {}) => ({
  tickvals: names.map((_, position) => position), ticktext: names.map(plain), showgrid: false, ...more,
});

function logAxis(values, suffix = "") {
  const low = least(values) / 1.1, high = most(values) * 1.1;
  const steps = high / low > 300 ? [1] : high / low > 12 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const tickvals = [];
  for (let decade = 10 ** Math.floor(Math.log10(low)); decade < high; decade *= 10) {
    tickvals.push(...steps.map((step) => +(step * decade).toPrecision(2)));
  }
  const ticks = high / low > 2.5 ? { tickvals, ticktext: tickvals.map((value) => value.toLocaleString("en") + suffix) } : {};
  return { type: "log", range: [low, high].map(Math.log10), ticksuffix: suffix, ...ticks };
}

const figuresAtRight = (texts) =>
  texts.map((text, y) => ({ text: `<b>${text}</b>`, xref: "paper", x: 1, xanchor: "left", y, showarrow: false, font: { color: colour("ink") } }));

const rule = (at, more = {}) => ({ type: "line", line: { color: colour("muted"), width: 1, dash: "dash" }, ...at, ...more });
const levelAt = (y, text) =>
  rule({ xref: "paper", x0: 0, x1: 1, y0: y, y1: y }, { label: { text, textposition: "start", yanchor: "bottom" } });
