// The two tables, and the start of the page.

function ageMarks(row) {
  const slower = row.regression && mark(`regression +${percent(row.time_us / row.previous_us - 1)}`, "bad");
  return [slower, row.stale && mark("stale", "warn")].filter(Boolean);
}

function marksOf(row) {
  const others = [
    row.size_code == null && mark("no result", "bad"),
    row.origin === "imported" && mark("imported"),
    row.failures > 0 && mark(`${whole(row.failures)} failed`),
  ];
  return [...ageMarks(row), ...others.filter(Boolean)];
}

function resultsTable() {
  const figure = (title, key, spell, more = "") => ({ title, className: `number ${more}`, value: (row) => row[key], cell: (row) => spell(row[key]) });
  const speedup = figure("Speed-up", "speedup", (value) => element("span", { className: value >= 1.05 ? "gain" : "" }, times(value)));
  const deviceCell = ({ on }) => element("span", { className: "clip", title: devices[on].label }, shortened(devices[on].label, 30));
  const urgency = (row) => 4 * Boolean(row.regression) + 3 * (row.size_code == null) + 2 * Boolean(row.stale) + (row.failures > 0);
  const columns = [
    { title: "config_id", className: "id", value: (row) => row.config_id, cell: (row) => element("button", {}, row.config_id) },
    devices.length > 1 && { title: "Device", className: "wide", value: (row) => devices[row.on].label, cell: deviceCell },
    speedup,
    figure("Default µs", "default_time_us", amount, "wide"),
    figure("Tuned µs", "time_us", amount),
    figure("GB/s", "gbps", amount, "wide"),
    figure("Of copy", "share_of_copy", percent, "wide"),
    { title: "Config", className: "config wide", value: (row) => row.config },
    { title: "Notes", value: (row) => -urgency(row), cell: marksOf },
  ];
  const show = pagedTable(byId("results"), columns.filter(Boolean), { sortBy: speedup, open: openDetail });
  const [text, device, marked] = ["filter", "filter-device", "filter-mark"].map(byId);
  device.append(...devices.map(({ label }, on) => new Option(label, on)));
  device.hidden = devices.length === 1;

  function filter() {
    const matches = matcher(text);
    const isMarked = (row) => !marked.value || (marked.value === "current" ? row.stale === false : row[marked.value]);
    const isHere = (row) => !device.value || row.on === Number(device.value);
    show(rows.filter((row) => isHere(row) && isMarked(row) && matches(`${row.config_id} ${row.kernel} ${row.config}`)));
  }
  for (const control of [text, device, marked]) control.addEventListener("input", filter);
  filter();
}

function comparisonTable() {
  // Of one device's results for several sources, the newest comes last and so stays.
  const timed = rows.filter((row) => row.time_us).sort((a, b) => a.tuned_at - b.tuned_at);
  const shared = [...groupBy(timed, (row) => row.config_id)]
    .map(([id, members]) => ({ id, on: new Map(members.map((row) => [row.on, row])) }))
    .filter((problem) => problem.on.size > 1);
  if (!shared.length) return;
  for (const problem of shared) {
    const members = [...problem.on.values()];
    problem.best = least(members.map((row) => row.time_us));
    problem.worsening = most(members.map((row) => (row.regression ? row.time_us / row.previous_us : 0)));
  }
  shared.sort((a, b) => b.worsening - a.worsening || naturally(a.id, b.id));

  function cell(problem, on) {
    const row = problem.on.get(on);
    if (!row) return NONE;
    const fastest = row.time_us === problem.best;
    const time = element("button", { className: fastest ? "fastest" : "", title: row.config, onclick: () => openDetail(row) }, micros(row.time_us));
    return [...ageMarks(row), !fastest && element("span", { className: "note" }, `${times(row.time_us / problem.best)} · `), time];
  }
  const columns = [...devices.keys()]
    .filter((on) => shared.some((problem) => problem.on.has(on)))
    .map((on) => ({ title: devices[on].label, className: "number", value: (problem) => problem.on.get(on)?.time_us, cell: (problem) => cell(problem, on) }));
  const show = pagedTable(byId("comparison"), [{ title: "config_id", className: "id", value: (problem) => problem.id }, ...columns], {});
  const text = byId("filter-comparison");
  text.addEventListener("input", () => {
    const matches = matcher(text);
    show(shared.filter((problem) => matches(problem.id)));
  });
  show(shared);
  byId("comparison").hidden = false;
}

function busiestDevice() {
  const current = devices.map((_, on) => rows.filter((row) => row.on === on && row.speedup && !row.stale).length);
  return current.indexOf(most(current));
}

byId("totals").textContent = [
  counted(rows.filter((row) => row.size_code != null).length, "result"),
  counted(devices.length, "device"),
  `${counted(total(rows.map((row) => row.trials)), "trial")}, ${whole(total(rows.map((row) => row.failures)))} failed`,
].join(" · ");
byId("devices").append(...devices.map(deviceCard));
resultsTable();
comparisonTable();
withPlotly(() => chooseDevice(busiestDevice()));
