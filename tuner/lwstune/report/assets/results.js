// The table of results, and the devices side by side.

function ageMarks(row) {
  const slower = row.regression && mark(`regression +${percent(row.time_us / row.previous_us - 1)}`, "bad");
  return [slower, row.stale && mark("stale", "warn")].filter(Boolean);
}

function marksOf(row) {
  const others = [
    !row.config && mark("no result", "bad"),
    row.guess_only && mark("guess only", "warn"),
    row.origin === "imported" && mark("imported"),
    row.range && mark("step of a range"),
    row.pipeline && mark("pipeline"),
    row.failures > 0 && mark(`${whole(row.failures)} failed`),
  ];
  return [...ageMarks(row), ...others.filter(Boolean)];
}

// A phone has no room for the columns of the device and the notes, so there they stand under the row's own name.
const deviceColumn = devices.length > 1 && { title: "Device", className: "wide device-name", value: (item) => devices[item.on].label };
const underName = (item, calls, marks) =>
  [calls && note(calls), devices.length > 1 && element("p", { className: "note narrow" }, devices[item.on].label), element("p", { className: "narrow" }, marks)];

const programsText = ({ programs: [first, ...others] }) => first && `in ${first}${others.length ? ` and ${counted(others.length, "other program")}` : ""}`;

function resultsTable() {
  const figure = (title, key, spell, more = "") => ({ title, className: `number ${more}`, value: (row) => row[key], cell: (row) => spell(row[key]) });
  const speedup = figure("Speed-up", "speedup", gain), anyBandwidth = rows.some((row) => row.gbps);
  const urgency = (row) => 4 * Boolean(row.regression) + 3 * !row.config + 2 * Boolean(row.stale) + (row.failures > 0);
  const columns = [
    { title: "config_id", className: "id", value: (row) => row.config_id, cell: (row) => [link(addressOf(row), row.config_id), ...underName(row, [programsText(row), row.calls].filter(Boolean).join("; "), marksOf(row))] },
    deviceColumn,
    speedup,
    figure("Default µs", "default_time_us", amount, "wide"),
    figure("Tuned µs", "time_us", amount),
    anyBandwidth && figure("GB/s", "gbps", amount, "wide"),
    anyBandwidth && figure("Of copy", "share_of_copy", percent, "wide"),
    { title: "Config", className: "config wide", value: (row) => row.config || NONE },
    { title: "Notes", className: "wide", value: (row) => -urgency(row), cell: marksOf },
  ];
  const [text, device, marked] = ["filter", "filter-device", "filter-mark"].map(byId);
  device.append(...devices.map(({ label }) => new Option(label, label)));
  device.hidden = devices.length === 1;
  for (const [name, control] of Object.entries({ filter: text, device, mark: marked })) bindControl(control, name, "page");

  function items() {
    const matches = matcher(address.filter);
    const isMarked = (row) => !marked.value || (marked.value === "current" ? row.stale === false : row[marked.value]);
    return rows.filter((row) => isOnChosenDevice(row) && isMarked(row) && matches([row.config_id, row.kernel, ...row.programs], `${row.config} ${row.calls}`));
  }
  const open = (row) => go(addressOf(row));
  addressedTable(byId("results"), columns.filter(Boolean), { prefix: "", filters: ["filter", "device", "mark"], items, sortBy: speedup, open });
  if (rows.some((row) => namesDriver(row.config))) byId("results").append(element("div", { className: "wide" }, glossary([DRIVERS_SIZE])));
}

// One line for each config_id, or for each of its variants and scalars where a device has several.
function sharedProblems() {
  return [...rowsOfId].flatMap(([id, all]) => {
    const timed = all.filter((row) => row.time_us).sort(currentFirst);
    const perDevice = [...groupBy(timed, (row) => row.on).values()].map((own) => own.filter((row) => row.stale === own[0].stale));
    const several = perDevice.some((own) => own.some((row) => row.calls !== own[0].calls));
    return [...groupBy(perDevice.flat(), (row) => (several ? row.calls : ""))]
      .map(([calls, members]) => ({ id, calls, on: new Map(members.reverse().map((row) => [row.on, row])) }))
      .filter((problem) => problem.on.size > 1);
  });
}

function comparisonTable() {
  const shared = sharedProblems();
  if (!shared.length) return;
  for (const problem of shared) {
    const members = [...problem.on.values()];
    problem.best = least(members.map((row) => row.time_us));
    problem.worsening = most(members.map((row) => (row.regression ? row.time_us / row.previous_us : 0)));
  }
  shared.sort((a, b) => b.worsening - a.worsening || naturally(a.id, b.id) || naturally(a.calls, b.calls));

  function cell(problem, on) {
    const row = problem.on.get(on);
    if (!row) return NONE;
    const fastest = row.time_us === problem.best;
    const time = link(addressOf(row), micros(row.time_us), { className: fastest ? "fastest" : "", title: row.config });
    return [...ageMarks(row), time, note(fastest ? "fastest" : `${times(row.time_us / problem.best)} as long`)];
  }
  const name = { title: "config_id", className: "id", value: (problem) => problem.id, cell: (problem) => [...breakable(problem.id), problem.calls && note(problem.calls)] };
  const columns = [...devices.keys()]
    .filter((on) => shared.some((problem) => problem.on.has(on)))
    .map((on) => ({ title: devices[on].label, className: "number", value: (problem) => problem.on.get(on)?.time_us, cell: (problem) => cell(problem, on) }));
  function items() {
    const matches = matcher(address.compare);
    return shared.filter((problem) => matches([problem.id], problem.calls));
  }
  bindControl(byId("filter-comparison"), "compare", "compare_page");
  addressedTable(byId("comparison"), [name, ...columns], { prefix: "compare_", filters: ["compare"], items });
  byId("comparison").hidden = false;
}
