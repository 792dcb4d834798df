// Where each captured program spends its device time, and what it gains.

const KERNEL_ROWS = 12;
const PROGRAMS_IN_VIEW = 3;

function programPanel(program) {
  const { kernels } = program, sum = (key) => total(kernels.map((kernel) => kernel[key]));
  const before = sum("default_time_us"), after = sum("time_us"), heaviest = most(kernels.map((kernel) => kernel.default_time_us));
  const speedupOf = (kernel) => (kernel.config_ids.length && kernel.time_us ? kernel.default_time_us / kernel.time_us : null);
  const measured = (kernel, text) => (kernel.default_time_us ? text : NONE);

  // A kernel that ran at several sizes opens at its heaviest, which comes first.
  function name(kernel) {
    const [row] = kernel.config_ids.flatMap((id) => (rowsOfId.get(id) ?? []).filter((each) => each.on === program.on).sort(currentFirst));
    return [row ? link(addressOf(row), kernel.kernel) : kernel.kernel, element("p", { className: "note narrow" }, kernel.outcome)];
  }
  const time = (title, key) => ({ title, className: "number wide", value: (kernel) => kernel[key], cell: (kernel) => measured(kernel, duration(kernel[key])) });
  const share = { title: "Share", className: "number", value: (kernel) => kernel.default_time_us, cell: (kernel) => measured(kernel, percent(kernel.default_time_us / before)) };
  const columns = [
    { title: "Kernel", className: "id", value: (kernel) => kernel.kernel, cell: name },
    { title: "Launches", className: "number wide", value: (kernel) => kernel.launches, cell: (kernel) => whole(kernel.launches) },
    share,
    { title: "Before and after", className: "bars wide", cell: (kernel) => kernel.default_time_us > 0 && [bar(kernel.default_time_us / heaviest, "before"), bar(kernel.time_us / heaviest)] },
    time("Before", "default_time_us"),
    time("After", "time_us"),
    { title: "Speed-up", className: "number", value: speedupOf, cell: (kernel) => gain(speedupOf(kernel)) },
    { title: "How it runs", className: "config wide", value: (kernel) => kernel.outcome },
  ];
  const recorded = `Recorded on ${devices[program.on].label}, ${new Date(program.started_at * 1000).toLocaleString()}, in a run of ${amount(program.wall_seconds, " s")}.`;
  const made = element(
    "section", { className: "panel program" },
    element(
      "header", {},
      element("div", {}, element("h2", {}, code(program.program)), note(recorded, " The times before and after follow from that run and each winner's speed-up, and leave out the host's time.")),
      after > 0 && figures([["Device time before", duration(before)], ["After", duration(after)], ["Speed-up", gain(before / after)]]),
    ),
  );
  const table = pagedTable(made, columns, { sortBy: share, pageRows: KERNEL_ROWS, onchange: (view) => table.show(kernels, view) });
  table.show(kernels, {});
  return made;
}

function programPanels() {
  watch(["device"], () => {
    const panels = programs.filter(isOnChosenDevice).map(programPanel), earlier = panels.splice(PROGRAMS_IN_VIEW);
    if (earlier.length) panels.push(element("details", {}, element("summary", {}, counted(earlier.length, "earlier program")), earlier));
    byId("programs").replaceChildren(...panels);
  });
}
