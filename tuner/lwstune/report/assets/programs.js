// Where each captured program spends its device time, and what it gains.

const KERNEL_ROWS = 12;
const PROGRAMS_IN_VIEW = 3;

function programPanel(program) {
  const { kernels, comparison } = program, sum = (key) => total(kernels.map((kernel) => kernel[key]));
  const before = sum("before_us"), after = sum("after_us"), heaviest = most(kernels.flatMap((kernel) => [kernel.before_us, kernel.after_us]));
  const timed = (kernel, text) => (kernel.before_us ? text : NONE);

  // A kernel that ran at several sizes stands for its heaviest, which comes first.
  const rowOf = (kernel) => kernel.config_ids.flatMap((id) => (rowsOfId.get(id) ?? []).filter((each) => each.on === program.on).sort(currentFirst))[0];
  function outcome(kernel) {
    const row = rowOf(kernel), lapsed = (row?.guess_only || row?.stale) && mark("tune again", "warn");
    const partly = kernel.served > 0 && kernel.served < kernel.launches && note(`A rule served ${whole(kernel.served)} of its ${whole(kernel.launches)} launches.`);
    return [lapsed, kernel.loses && mark("slower with its winner", "bad"), kernel.outcome, partly];
  }
  function name(kernel) {
    const row = rowOf(kernel);
    return [row ? link(addressOf(row), kernel.kernel) : kernel.kernel, element("div", { className: "note narrow" }, outcome(kernel))];
  }
  const time = (title, key) => ({ title, className: "number wide", value: (kernel) => kernel[key], cell: (kernel) => timed(kernel, duration(kernel[key])) });
  const share = { title: "Share", className: "number", value: (kernel) => kernel.before_us, cell: (kernel) => timed(kernel, percent(kernel.before_us / before)) };
  const columns = [
    { title: "Kernel", className: "id", value: (kernel) => kernel.kernel, cell: name },
    { title: "Launches", className: "number wide", value: (kernel) => kernel.launches, cell: (kernel) => whole(kernel.launches) },
    share,
    { title: "Before and after", className: "bars wide", cell: (kernel) => kernel.before_us > 0 && [bar(kernel.before_us / heaviest, "before"), bar(kernel.after_us / heaviest)] },
    time("Before", "before_us"),
    time("After", "after_us"),
    { title: "Speed-up", className: "number", value: (kernel) => kernel.speedup, cell: (kernel) => gain(kernel.speedup) },
    comparison && { title: "In trials", className: "number wide", value: (kernel) => kernel.estimate, cell: (kernel) => times(kernel.estimate) },
    { title: "How it runs", className: "config wide", value: (kernel) => kernel.outcome, cell: outcome },
  ];
  const recorded = `Recorded on ${devices[program.on].label}, ${new Date(program.started_at * 1000).toLocaleString()}. `;
  const estimated = [`The times are estimates from a run of ${amount(program.wall_seconds, " s")} and the trials, and leave out the host's time. `, code("lwstune compare"), " measures the whole process."];
  const measured = () => [code("lwstune compare"), ` measured these times, as medians of ${counted(comparison.runs, "run")} each way.`];
  const made = element(
    "section", { className: "panel program" },
    element(
      "header", {},
      element("div", {}, element("h2", {}, code(program.program)), note(recorded, comparison ? measured() : estimated), comparison && comparisonMarks(comparison)),
      element("div", { className: "totals" }, comparison && beforeAndAfter("Whole process", comparison.wall.plain * 1e6, comparison.wall.tuned * 1e6, comparison.within_noise), after > 0 && beforeAndAfter("Kernels", before, after)),
    ),
  );
  return localTable(made, columns.filter(Boolean), kernels, { sortBy: share, pageRows: KERNEL_ROWS });
}

const beforeAndAfter = (name, before, after, isNoise) =>
  figures([[name, `${duration(before)} → ${duration(after)}`], ["Speed-up", (isNoise ? times : gain)(before / after)]]);

function comparisonMarks({ wall, within_noise, same_output, output_varies, same_steady_output }) {
  const speed = within_noise ? mark("whole process within the noise") : wall.tuned > wall.plain && mark("slower with the winners", "bad");
  if (same_output) return element("p", {}, speed, mark("same output", "good"));
  return element("p", {}, speed, output_varies && same_steady_output ? mark("same output, where it does not vary anyway") : mark("the output differs with the winners", "bad"));
}

function programPanels() {
  watch(["device"], () => {
    const panels = programs.filter(isOnChosenDevice).map(programPanel), earlier = panels.splice(PROGRAMS_IN_VIEW);
    if (earlier.length) panels.push(element("details", {}, element("summary", {}, counted(earlier.length, "earlier program")), earlier));
    byId("programs").replaceChildren(...panels);
  });
}
