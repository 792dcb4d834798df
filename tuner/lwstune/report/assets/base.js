// What every part of the page shares. Users' text enters the page only through `element` and `plain`.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("overview-data").textContent);
const { devices, rows, sizes, params } = report;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const note = (...text) => element("p", { className: "note" }, ...text);
const mark = (text, tone = "") => element("span", { className: `mark ${tone}` }, text);

function figures(pairs) {
  const known = pairs.filter(([, value]) => value !== NONE);
  const figure = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl", { className: "figures" }, known.map(figure));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const NONE = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const threeDigits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }).format;
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const amount = (value, unit = "") => (value == null ? NONE : (value >= 100 ? whole : threeDigits)(value) + unit);
const micros = (value) => amount(value, " µs");
const times = (value) => (value == null ? NONE : `${value.toFixed(value < 10 ? 2 : 1)}×`);
const percent = (share) => (share == null ? NONE : `${whole(share * 100)}%`);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const total = (values) => values.reduce((sum, value) => sum + value, 0);
const least = (values) => values.reduce((low, value) => Math.min(low, value), Infinity);
const most = (values) => values.reduce((high, value) => Math.max(high, value), -Infinity);
const geometricMean = (values) => (values.length ? Math.exp(total(values.map(Math.log)) / values.length) : null);
const configText = (size, chosen) => (size == null ? NONE : `${sizes[size].text} ${params[chosen].text}`.trim());

function shortened(text, length) {
  const half = Math.floor(length / 2);
  return text.length <= length ? text : `${text.slice(0, half)}…${text.slice(1 - half)}`;
}

for (const namesakes of groupBy(devices, (device) => device.device).values()) {
  const platforms = new Set(namesakes.map((device) => device.platform)).size;
  for (const device of namesakes) {
    const apart = [platforms > 1 && device.platform, namesakes.length > 1 && device.driver].filter(Boolean);
    device.label = apart.length ? `${device.device} (${apart.join(", ")})` : device.device;
    device.about = [device.platform, device.driver && `driver ${device.driver}`].filter(Boolean).join(" · ");
  }
}
rows.forEach((row, number) => Object.assign(row, { number, config: configText(row.size_code, row.params_code) }));

// Plotly loads last, so that the tables can be read meanwhile.
const withPlotly = (draw) => (window.Plotly ? draw() : addEventListener("DOMContentLoaded", draw));

// Plotly reads a little HTML in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const hoverText = (...lines) => lines.map((line) => plain(shortened(line, 70))).join("<br>");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function plot(target, traces, { xaxis, yaxis, ...layout }) {
  const axis = ({ title, ...rest }) => ({
    automargin: true, fixedrange: true, zeroline: false, gridcolor: colour("line"), title: { text: title, standoff: 6, font: { size: 12 } }, ...rest,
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
  Plotly.newPlot(target, hovering, { ...style, xaxis: axis(xaxis), yaxis: axis(yaxis) }, { displayModeBar: false, responsive: true });
}

// An axis of names, by position, since Plotly would merge equal names and parse those that look like numbers.
const namedAxis = (names, more = {}) => ({
  tickvals: names.map((_, position) => position), ticktext: names.map(plain), showgrid: false, ticklabelstandoff: 4, ...more,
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
