// Winners over ranges of sizes.

const sizeText = (size) => size.join("x");
const rangeText = ({ low, high }) => `${sizeText(low)} to ${sizeText(high)}`;
const addressOfRange = (range) => ({ ...NO_DETAIL, range: range.kernel, key: range.key });
const elementCount = (size) => size.reduce((product, extent) => product * extent);

function addressedRange() {
  const candidates = ranges.filter((range) => range.kernel === address.range);
  return candidates.find((range) => range.key === address.key) ?? candidates.at(-1);
}

function rangesTable() {
  if (!ranges.length) return;
  const speedup = { title: "Mean speed-up", className: "number", value: (range) => range.speedup, cell: (range) => gain(range.speedup) };
  const count = (title, key) => ({ title, className: "number wide", value: (range) => range[key].length, cell: (range) => whole(range[key].length) });
  const columns = [
    { title: "Kernel", className: "id", value: (range) => range.kernel, cell: (range) => [link(addressOfRange(range), range.kernel), ...underName(range, callsOf(range), ageMarks(range))] },
    deviceColumn,
    { title: "Sizes", className: "config", value: rangeText },
    speedup,
    count("Configs", "configs"),
    count("Sizes timed", "measured"),
    { title: "Notes", className: "wide", value: (range) => Number(range.stale), cell: ageMarks },
  ];
  const items = () => ranges.filter(isOnChosenDevice), open = (range) => go(addressOfRange(range));
  addressedTable(byId("ranges"), columns.filter(Boolean), { prefix: "ranges_", filters: ["device"], items, sortBy: speedup, open });
  watch(["device"], () => (byId("ranges").hidden = !items().length));
}

// Fills the dialog, and gives the functions that draw its charts.
function fillRange(range) {
  // The default comes last, with no number.
  const configs = [...range.configs.map((each, number) => ({ ...each, number })), { config: "the default", serves: "all sizes", number: null }];
  const measured = range.measured.map((each) => ({ ...each, speedup: each.default_us / each.time_us, config: configs.at(each.winner ?? -1).config }));
  const wonBy = ({ number }) => measured.filter((each) => each.winner === number);
  const shade = ({ number }) => (number == null ? colour("muted") : colour("series").split(" ").at(number % colour("series").split(" ").length));
  const swatches = new Map(configs.map((config) => [config, element("span", { className: "swatch" })]));
  const hover = (each) => hoverText(sizeText(each.size), each.config, `${micros(each.default_us)} → ${micros(each.time_us)}, ${times(each.speedup)}`);

  function chart(name, title, about, [x, xTitle], [y, yTitle, ySuffix, yAlso = []], shapes = () => []) {
    const target = element("div");
    const dots = (config) => ({
      mode: "markers", cliponaxis: false, marker: { color: shade(config), size: 11, opacity: 0.9, symbol: config.number == null ? "circle-open" : "circle" },
      x: wonBy(config).map(x), y: wonBy(config).map(y), hovertext: wonBy(config).map(hover),
    });
    const draw = () => plot(target, configs.map(dots), {
      xaxis: { ...logAxis(measured.map(x)), title: xTitle },
      yaxis: { ...logAxis([...measured.map(y), ...yAlso], ySuffix), title: yTitle },
      shapes: shapes(),
    });
    return { panel: panel(name, title, note(about), target), draw };
  }
  const axes = range.low.length, extent = (axis) => [(each) => each.size[axis], `size along ${"xyz"[axis]}`];
  const parts = range.parts.map(([low, high, ranking]) => ({ low, high, ranking: [...ranking.map((number) => configs[number]), configs.at(-1)] }));
  const boxes = () => parts.map(({ low, high, ranking: [first] }) => ({
    type: "rect", layer: "below", x0: low[0] - 0.5, x1: high[0] + 0.5, y0: low[1] - 0.5, y1: high[1] + 0.5, fillcolor: shade(first), opacity: 0.18, line: { width: 0 },
  }));
  const charts = [
    axes > 1 && chart("winners", "Winners", `A dot is a size that was timed, in its winner's colour. ${axes > 2 ? "The table gives z." : "An area has the colour of the first config that its sizes try."}`, extent(0), extent(1), axes === 2 ? boxes : undefined),
    chart("gains", "Speed-up over the default", "A dot is a size that was timed, in its winner's colour.",
      [(each) => elementCount(each.size), axes > 1 ? "elements" : "size"], [(each) => each.speedup, "default time / tuned time", "×", [1]]),
  ].filter(Boolean);

  const configColumns = [
    { title: "Config", className: "config", cell: (config) => [swatches.get(config), config.config] },
    { title: "Checked for", className: "config", cell: (config) => config.serves },
    { title: "Sizes won", className: "number", cell: (config) => whole(wonBy(config).length) },
  ];
  const figure = (title, key, spell, more = "") => ({ title, className: `number ${more}`, value: (each) => each[key], cell: (each) => spell(each[key]) });
  function stepLink(size) {
    const step = range.steps.find((row) => sizeText(row.size) === size);
    return step ? link(addressOf(step), size) : size;
  }
  const bySize = { title: "Size", value: (each) => elementCount(each.size), cell: (each) => stepLink(sizeText(each.size)) };
  const sizeColumns = [
    bySize, { title: "Winner", className: "config", value: (each) => each.config },
    figure("Speed-up", "speedup", gain), figure("Default µs", "default_us", amount, "wide"), figure("Tuned µs", "time_us", amount),
  ];

  const tried = ({ ranking }) => ranking.map((config) => config.config).join(", else ");
  const partColumns = [{ title: "Sizes", className: "config", value: rangeText }, { title: "Config", className: "config", value: tried }];
  const partsPanel = panel("parts", "What runs where", note("A size runs the first of its configs that was checked for it, and that the kernel's constraints allow."));

  const summary = figures([["Mean speed-up", times(range.speedup)], ["Best", times(most(measured.map((each) => each.speedup)))], ["Sizes timed", whole(measured.length)]]);
  fillDialog(`${range.kernel} from ${rangeText(range)}`, [callsOf(range), devices[range.on].name, devices[range.on].about], [
    element("section", { className: "panel configs" }, summary, ageMarks(range), plainTable(configColumns, configs), range.notes.map((text) => note(`${text}.`))),
    element("div", { className: "pair" }, charts.map((each) => each.panel)),
    localTable(panel("sizes", "Sizes timed"), sizeColumns, measured, { sortBy: bySize }),
    parts.length > 0 && localTable(partsPanel, partColumns, parts),
  ]);
  return [...charts.map((each) => each.draw), () => swatches.forEach((swatch, config) => (swatch.style.background = shade(config)))];
}
