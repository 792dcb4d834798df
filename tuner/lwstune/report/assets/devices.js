// A card for each device, and the two charts of the chosen one.

const MOST_BARS = 12;
const MOST_DOTS = 600;

// A range counts by the sizes that it has timed, of which its steps are only some.
const sizesOf = (range) => range.measured.map(({ size, default_us, time_us, winner }) => ({
  range, on: range.on, stale: range.stale, kernel: range.kernel, digest: range.key, programs: [], config_id: `${range.kernel} at ${size.join("x")}`,
  config: range.configs[winner]?.config ?? "the default", default_time_us: default_us, time_us, speedup: default_us / time_us,
}));
const timedOfDevice = groupBy([...rows.filter((row) => row.speedup && !row.range), ...ranges.flatMap(sizesOf)], (row) => row.on);

// A device whose driver was replaced has only stale results, and they are still what there is to show of it.
function timedOn(on) {
  const timed = timedOfDevice.get(on) ?? [];
  return timed.some((row) => !row.stale) ? timed.filter((row) => !row.stale) : timed;
}

const nameOf = (row) => (row.calls && rowsOfId.get(row.config_id).some((other) => other.on === row.on && other.calls !== row.calls) ? `${row.config_id} (${row.calls})` : row.config_id);
const hasBandwidth = (row) => row.origin === "builtin" && row.gbps;

function deviceCard(device, on) {
  const all = rows.filter((row) => row.on === on), timed = timedOn(on), speedups = timed.map((row) => row.speedup);
  const stale = all.filter((row) => row.stale).length, regressions = all.filter((row) => row.regression).length;
  return element(
    "button",
    { className: "device", onclick: () => go({ device: chosenDevice() === on ? "" : device.label, page: "" }) },
    element("strong", {}, device.name),
    note(
      `${device.about} `,
      stale > 0 && mark(`${whole(stale)} stale`, "warn"),
      regressions > 0 && mark(counted(regressions, "regression"), "bad"),
    ),
    figures([
      ["Problems", all.length ? whole(all.length) : NONE],
      ["Mean speed-up", times(geometricMean(speedups))],
      ["Best speed-up", times(timed.length ? most(speedups) : null)],
      ["Copy GB/s", amount(device.copy_gbps)],
    ]),
  );
}

function chosenDevice() {
  const on = devices.findIndex((device) => device.label === address.device);
  return on < 0 ? null : on;
}

const isDeviceUnknown = () => Boolean(address.device) && chosenDevice() == null;
const isOnChosenDevice = (item) => (chosenDevice() ?? item.on) === item.on;

function busiestDevice() {
  const current = devices.map((_, on) => timedOn(on).filter((row) => !row.stale).length);
  return current.indexOf(most(current));
}

function drawDeviceCharts() {
  const on = chosenDevice() ?? busiestDevice();
  byId("chosen-device").textContent = devices.length > 1 ? `on ${devices[on].label}` : "";
  const timed = timedOn(on);
  byId("bandwidth").parentElement.hidden = !rows.some(hasBandwidth);
  drawChart("speedup", timed, "No result on this device has been timed.", speedupChart);
  drawChart("bandwidth", timed.filter(hasBandwidth), "No built-in operator has been tuned on this device.", bandwidthChart);
}

function drawChart(id, timed, otherwise, chart) {
  const target = byId(id);
  Plotly.purge(target);
  target.hidden = !timed.length;
  if (!timed.length) {
    byId(`${id}-note`).textContent = otherwise;
    return;
  }
  const step = Math.ceil(timed.length / MOST_DOTS);
  const dots = [...timed].sort((a, b) => b.speedup - a.speedup).filter((_, rank) => rank % step === 0);
  const thinned = step > 1 ? ` Dots show ${whole(dots.length)} of ${whole(timed.length)}; the table has all.` : "";
  byId(`${id}-note`).textContent = chart(target, timed, dots) + thinned;
  target.on("plotly_click", ({ points: [point] }) => {
    const dot = dots[point.customdata];
    if (dot) go(dot.range ? addressOfRange(dot.range) : addressOf(dot));
  });
}

function dotTrace(dots, more) {
  const hover = (row) => hoverText(nameOf(row), row.config, `${micros(row.default_time_us)} → ${micros(row.time_us)}, ${times(row.speedup)}`);
  const marker = { color: colour("accent"), size: dots.length > 100 ? 5 : 8, opacity: 0.8 };
  return { mode: "markers", marker, cliponaxis: false, hovertext: dots.map(hover), customdata: [...dots.keys()], ...more };
}

// Kernels that share only a name stay apart. A label then names the program, or else the source's digest.
function kernelsOf(timed) {
  const kernels = [...groupBy(timed, (row) => `${row.digest} ${row.kernel}`).values()].map((members) => ({ name: members[0].kernel, members }));
  const suffixes = [({ programs: [program], range }) => (range ? ` from ${rangeText(range)}` : program ? ` in ${program}` : ""), ({ digest }) => ` (source ${digest.slice(0, 4)})`];
  for (const suffix of suffixes) {
    const namesakes = [...groupBy(kernels, (kernel) => kernel.name).values()].filter((group) => group.length > 1).flat();
    for (const kernel of namesakes) kernel.name += suffix(kernel.members[0]);
  }
  return kernels;
}

function speedupChart(target, timed, dots) {
  const each = timed.length <= MOST_BARS;
  const groups = (each ? timed.map((row) => ({ name: nameOf(row), members: [row] })) : kernelsOf(timed))
    .map(({ name, members }) => ({ name, members, mean: geometricMean(members.map((row) => row.speedup)) }))
    .sort((a, b) => b.mean - a.mean);
  if (groups.length > MOST_BARS) {
    const rest = groups.splice(MOST_BARS - 1), members = rest.flatMap((group) => group.members);
    groups.push({ name: `${whole(rest.length)} others`, members, mean: geometricMean(members.map((row) => row.speedup)) });
  }
  const place = new Map(groups.flatMap((group, position) => group.members.map((row) => [row, position])));
  const scatter = (number) => (each ? 0 : (((number * 0.618) % 1) - 0.5) * 0.45);
  const bars = {
    type: "bar", orientation: "h", base: 1, width: 0.62, marker: { color: colour("soft") },
    x: groups.map((group) => group.mean - 1), y: groups.map((_, position) => position),
  };
  const spare = Math.max(0, 4 - groups.length) / 2;
  plot(target, [bars, dotTrace(dots, { x: dots.map((row) => row.speedup), y: dots.map((row, number) => place.get(row) + scatter(number)) })], {
    margin: { l: 8, r: 48, t: 12, b: 8 },
    xaxis: { ...logAxis([1, 2.2, ...dots.map((row) => row.speedup), groups.at(-1).mean], "×"), title: "default time / tuned time" },
    yaxis: namedAxis(shortenedApart(groups.map((group) => group.name), labelRoom(target)), { range: [groups.length - 0.5 + spare, -0.5 - spare] }),
    shapes: [rule({ yref: "paper", y0: 0, y1: 1, x0: 1, x1: 1 })],
    annotations: figuresAtRight(groups.map((group) => times(group.mean))),
  });
  return each ? "Click a dot to open its result." : "A dot is a problem, or a size of a range; a bar is its kernel's geometric mean.";
}

function bandwidthChart(target, timed, dots) {
  const ceiling = devices[timed[0].on].copy_gbps;
  const x = dots.map((row) => row.bytes_moved), tuned = dots.map((row) => row.gbps);
  const before = dots.map((row) => row.gbps / row.speedup);
  const links = {
    mode: "lines", showlegend: false, line: { color: colour("soft"), width: 1.5 },
    x: x.flatMap((bytes) => [bytes, bytes, null]), y: tuned.flatMap((gbps, n) => [before[n], gbps, null]),
  };
  const defaults = dotTrace(dots, { name: "default", x, y: before });
  Object.assign(defaults.marker, { color: colour("muted"), symbol: "circle-open" });
  const winners = dotTrace(dots, { name: "tuned", x, y: tuned });
  winners.hovertext = dots.map((row, n) => `${winners.hovertext[n]}<br>${amount(row.gbps, " GB/s")}`);
  plot(target, [links, defaults, winners], {
    showlegend: true,
    xaxis: {
      type: "log", dtick: 1, exponentformat: "SI", minexponent: 0, ticksuffix: "B", title: "bytes read and written",
      range: [Math.min(Math.log10(least(x)) - 0.2, Math.floor(Math.log10(most(x))) - 1.1), Math.log10(most(x)) + 0.2],
    },
    yaxis: { title: "GB/s", range: [0, most([ceiling ?? 0, ...tuned, ...before]) * 1.12], tickformat: ",~r" },
    shapes: ceiling ? [levelAt(ceiling, `copy: ${amount(ceiling, " GB/s")}`)] : [],
  });
  if (!ceiling) return "This device's copy bandwidth has not been measured.";
  return `The line is a plain buffer copy.${most(tuned) > ceiling * 1.05 ? " Data that fits in a cache can pass it." : ""}`;
}
