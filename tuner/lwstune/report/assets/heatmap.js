// Time over local sizes, with one map for each value of a parameter.

const MOST_MAPS = 12;
const SLOWEST_SHADES = [1.25, 1.5, 2, 4]; // times the best: the first that covers the trials, else the last
const SHADES = ["#fde725", "#5ec962", "#21918c", "#3b528b", "#440154"];
const VECTOR_WIDTH = /vec|vw|lanes|width|bytes|items/i;

const extentsOf = (trial) => trial.extents;
const valueOf = (trial, name) => trial.values.find(([key]) => key === name)?.[1] ?? "unset";

// Those that vary, less any that only repeat an axis of the local size, as a compiled-in one does.
function freeParameters(trials) {
  const names = new Set([...new Set(trials.map((trial) => trial.values))].flatMap((values) => values.map(([name]) => name)));
  const sized = trials.filter(extentsOf);
  const varies = (among, name) => among.some((trial) => valueOf(trial, name) !== valueOf(among[0], name));
  const isAxis = (name, axis) => sized.every((trial) => String(extentsOf(trial)[axis]) === valueOf(trial, name));
  return [...names].filter((name) => varies(trials, name) && !(varies(sized, name) && [0, 1, 2].some((axis) => isAxis(name, axis))));
}

function heatPanel(trials, shares) {
  const across = horizontalParameter(trials), free = freeParameters(trials).filter((name) => name !== across);
  const maps = element("div", { className: "facets" }), remark = note();
  const choice = element("select", { ariaLabel: "Parameter", onchange: () => go({ split: choice.value }, "replace") }, free.map((name) => new Option(name, name)));
  const usual = free.find((name) => /vec/i.test(name)) ?? shares.find(([name, share]) => share && free.includes(name))?.[0] ?? free.find((name) => VECTOR_WIDTH.test(name)) ?? free[0];
  const reading = element("p", { className: "reading note", role: "status" }, "Point at a cell, or tab to a map and use the arrow keys, to read its time.");
  const timings = trials.map((trial) => trial.time_us).filter(Boolean), best = least(timings);
  const shading = { best, slowest: SLOWEST_SHADES.find((ratio) => most(timings) <= best * ratio) ?? SLOWEST_SHADES.at(-1) };
  const scale = element("span", { className: "scale" });
  scale.style.background = `linear-gradient(to right, ${SHADES})`;
  const legend = element(
    "div", { className: "controls note" },
    free.length > 1 && element("label", {}, "Split by ", choice),
    element("span", {}, "best ", scale, ` ${shading.slowest}× or slower`), element("span", {}, trials[0].isStep ? "★ best in this search" : "★ winner"), element("span", {}, "✕ failed"),
  );

  function draw() {
    choice.value = free.includes(address.split) ? address.split : usual;
    const others = free.filter((name) => name !== choice.value);
    const lines = verticalAxis(trials, others);
    const unseen = others.filter((name) => name !== lines?.parameter);
    const leftOut = drawMaps(maps, trials, choice.value, lines, { across, reading, ...shading });
    remark.textContent = [
      "These are the search's times. A blank cell was not tried.",
      !across && !trials.every(extentsOf) ? "At “driver”, the OpenCL driver chooses the local size." : "",
      choice.value && meaningOf(choice.value, trials[0]) ? `${choice.value} says ${meaningOf(choice.value, trials[0])}.` : "",
      unseen.length ? `A cell shows its best time over ${unseen.join(", ")}.` : "",
      leftOut ? `Left out: the ${counted(leftOut, "slowest value")} of ${choice.value}.` : "",
    ].join(" ");
  }
  return { panel: panel("heat", across ? "Time over parameters" : "Time over local sizes", remark, legend, maps, reading), draw };
}

const distinct = (trials, keyOf) => [...new Set(trials.map(keyOf))].sort(naturally);

// A pipeline has no local size of its own, so its parameter with the most values takes that place.
function horizontalParameter(trials) {
  return trials.some((trial) => trial.pipeline) ? withMostValues(trials, freeParameters(trials)) : undefined;
}

function withMostValues(trials, names) {
  const count = (name) => distinct(trials, (trial) => valueOf(trial, name)).length;
  return [...names].sort((a, b) => count(b) - count(a))[0];
}

// The local size's further axes if they vary, else the parameter with the most values, if there is any.
function verticalAxis(trials, parameters) {
  const sized = trials.filter(extentsOf), further = (trial) => extentsOf(trial)?.slice(1).join("×") ?? "driver";
  if (distinct(sized, further).length > 1) {
    const lineTitle = sized.some((trial) => extentsOf(trial).length > 2) ? "local y × z" : "local y";
    return { lineTitle, line: further };
  }
  const parameter = withMostValues(trials, parameters);
  return parameter && { parameter, lineTitle: parameter, line: (trial) => valueOf(trial, parameter) };
}

function drawMaps(maps, trials, name, vertical, shared) {
  clear(maps);
  const bestOf = (among) => least(among.map((trial) => trial.time_us || Infinity));
  const labelOf = (trial) => (name ? `${name}=${valueOf(trial, name)}` : "");
  const rankOf = (among) => (among.some((trial) => trial.isWinner) ? 0 : bestOf(among));
  const all = [...groupBy(trials, labelOf)].sort(([, a], [, b]) => rankOf(a) - rankOf(b) || 0);
  const facets = all.slice(0, MOST_MAPS).sort(([a], [b]) => naturally(a, b));
  // With nothing else for the vertical axis, the maps become the lines of one.
  const { line = labelOf, lineTitle } = vertical ?? {};
  const members = facets.flatMap(([, some]) => some);
  const column = (trial) => (shared.across ? valueOf(trial, shared.across) : String(extentsOf(trial)?.[0] ?? "driver"));
  const axes = { ...shared, column, line, lineTitle, columns: distinct(members, column), lines: distinct(members, line) };
  const drawn = vertical ? facets : [["", members]];
  maps.classList.toggle("several", drawn.length > 4);

  // All are laid out before any is drawn, since each takes the width that it finds.
  const targets = drawn.map(([label, some]) => {
    const best = bestOf(some);
    const caption = element("figcaption", {}, `${label} `, element("span", { className: "note" }, best < Infinity && `best ${micros(best)}`));
    const map = element("div", { tabIndex: 0, role: "application", ariaLabel: `Heat map ${label}. The arrow keys move between its cells.` });
    return maps.appendChild(element("figure", {}, caption, map)).lastChild;
  });
  drawn.forEach(([, some], number) => drawMap(targets[number], some, axes));
  return all.length - facets.length;
}

function drawMap(target, trials, { across, reading, best, slowest, column, line, columns, lines, lineTitle }) {
  const grid = () => lines.map(() => columns.map(() => null));
  const z = grid(), hovertext = grid(), failed = [], won = [], tried = [];
  for (const members of groupBy(trials, (trial) => `${column(trial)} ${line(trial)}`).values()) {
    const [trial] = members.sort((a, b) => (a.time_us || Infinity) - (b.time_us || Infinity) || 0);
    const x = columns.indexOf(column(trial)), y = lines.indexOf(line(trial));
    const outcome = trial.time_us ? `${micros(trial.time_us)}, ${times(trial.time_us / best)} the best` : trial.status;
    hovertext[y][x] = hoverText(trial.config, outcome);
    tried.push({ x, y, time_us: trial.time_us || Infinity, text: `${trial.config}: ${outcome}` });
    if (trial.time_us) z[y][x] = Math.log(trial.time_us / best);
    else if (trial.failed) failed.push({ x, y, hovertext: hovertext[y][x] });
    if (members.some((member) => member.isWinner)) won.push({ x, y, hovertext: hovertext[y][x] });
  }
  const markers = (cells, marker) => ({
    mode: "markers", marker, x: cells.map((cell) => cell.x), y: cells.map((cell) => cell.y), hovertext: cells.map((cell) => cell.hovertext),
  });
  const cells = {
    type: "heatmap", z, hovertext, zmin: 0, zmax: Math.log(slowest), showscale: false, hoverongaps: false, xgap: 1, ygap: 1,
    colorscale: SHADES.map((shade, step) => [step / (SHADES.length - 1), shade]),
  };
  const forTitle = Math.min((lineTitle?.length ?? 0) * CHARACTER_WIDTH, 200);
  const height = TICK_ROOM + Math.min(Math.max(lines.length * 20, Math.min(lines.length * 36, 150), forTitle), 460);
  // Where labels would overlap, only every few are drawn.
  const axis = (names, room, title) => {
    const step = Math.ceil(names.length / room);
    const labels = shortenedApart(names, 24).map((text, position) => (position % step ? "" : text));
    return namedAxis(labels, { title, range: [-0.5, names.length - 0.5], ticks: "", tickfont: { size: 10 } });
  };
  const star = { symbol: "star", size: 13, color: "#fff", line: { color: "#000", width: 1.2 } };
  const cross = { symbol: "x-thin", size: 7, line: { color: colour("bad"), width: 1.6 } };
  plot(target, [cells, markers(failed, cross), markers(won, star)], {
    height,
    margin: { l: 8, r: 4, t: 4, b: 8 },
    plot_bgcolor: colour("page"),
    xaxis: axis(columns, target.clientWidth / 16, across ?? "local x"),
    yaxis: axis(lines, (height - 40) / 12, lineTitle),
  });
  readByKeyboard(target, tried, reading);
}

// The dialog's title bar stays at the top, and the reading at the bottom, so a cell is in view only between them.
function scrollBetween({ top, bottom }, reading) {
  const ceiling = dialog.querySelector(".bar").getBoundingClientRect().bottom, floor = dialog.getBoundingClientRect().top + dialog.clientHeight - reading.offsetHeight;
  dialog.scrollBy(0, Math.min(Math.max(bottom + 8 - floor, 0), top - 8 - ceiling));
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

// Left and right walk through every tried cell, line by line. Up and down go to the nearest in the next line that has any.
function readByKeyboard(target, cells, reading) {
  cells.sort((a, b) => a.y - b.y || a.x - b.x);
  let current = cells.reduce((best, cell) => (cell.time_us < best.time_us ? cell : best), cells[0]);
  const outline = ({ x, y }) => ({ type: "rect", x0: x - 0.5, x1: x + 0.5, y0: y - 0.5, y1: y + 0.5, line: { color: colour("bad"), width: 3 } });
  function visit(cell) {
    if (!cell) return;
    current = cell;
    reading.textContent = cell.text;
    Plotly.relayout(target, { shapes: [outline(cell)] });
    scrollBetween(target.querySelector(".shapelayer path[data-index]").getBoundingClientRect(), reading);
  }
  target.onfocus = () => target.matches(":focus-visible") && visit(current);
  target.onblur = () => target.layout?.shapes?.length && Plotly.relayout(target, { shapes: [] });
  target.onkeydown = (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [right, up] = ARROWS[event.key];
    const distance = (cell) => Math.abs(cell.y - current.y) * 1e6 + Math.abs(cell.x - current.x);
    const beyond = cells.filter((cell) => (cell.y - current.y) * up > 0).sort((a, b) => distance(a) - distance(b));
    visit(right ? cells[cells.indexOf(current) + right] : beyond[0]);
  };
}
