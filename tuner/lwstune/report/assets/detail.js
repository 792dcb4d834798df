// One problem: why its config won, and what failed.

const MOST_CONFIGS_NAMED = 8;
const dialog = byId("detail");
let detail;

const isWinner = (row, config) => config.size === row.size_code && config.params === row.params_code;
const isDefault = (row, config) => config.size === row.default_size_code && config.params === row.default_params_code;

function trialsOf(row) {
  const columns = detail.trials;
  return Array.from({ length: row.first_trial == null ? 0 : row.trials }, (_, position) => {
    const at = row.first_trial + position, status = detail.statuses[columns.status[at]];
    return {
      number: position + 1, size: columns.size[at], params: columns.params[at], time_us: columns.time_us[at], status,
      failed: status !== "ok" && status !== "pruned",
      config: configText(columns.size[at], columns.params[at]),
      reason: detail.reasons[detail.reason_of_trial[at]],
    };
  });
}

function finalistsOf(row) {
  return detail.finalists[row.number]
    .map(([size, chosen, count, low, q1, median, q3, high]) => ({ size, params: chosen, config: configText(size, chosen), count, low, q1, median, q3, high }))
    .sort((a, b) => a.median - b.median);
}

// Fills the dialog, and gives the functions that draw its charts.
function fillDetail(row) {
  detail ??= JSON.parse(byId("detail-data").textContent);
  const trials = trialsOf(row), timed = trials.filter((trial) => trial.time_us), finalists = finalistsOf(row);
  const heat = trials.length > 0 && heatPanel(row, trials);
  const charts = [timed.length > 0 && progressPanel(row, timed), finalists.length > 0 && finalistsPanel(row, finalists)].filter(Boolean);
  const tuned = row.time_us && `tuned ${new Date(row.tuned_at * 1000).toLocaleString()}`;
  const pair = (...panels) => panels.some(Boolean) && element("div", { className: "pair" }, panels);
  fillDialog(row.config_id, [row.kernel, row.calls, devices[row.on].name, devices[row.on].about, tuned], [
    summaryPanel(row, whyNotFaster(row, timed, finalists)),
    stepsPanel(detail.steps[row.number]),
    heat.panel,
    pair(...charts.map((chart) => chart.panel)),
    pair(trials.length > 0 && importancesPanel(detail.importances[row.number]), row.failures > 0 && trials.length > 0 && failuresPanel(trials)),
    trials.length > 0 && trialsPanel(row, trials),
  ]);
  return [heat, ...charts].filter(Boolean).map((chart) => chart.draw);
}

function fillDialog(title, about, panels) {
  byId("detail-title").textContent = title;
  byId("detail-device").textContent = about.filter(Boolean).join(" · ");
  clear(byId("detail-body"));
  byId("detail-body").append(...panels.filter(Boolean));
}

function verdict(row) {
  const standard = configText(row.default_size_code, row.default_params_code);
  if (row.origin === "imported") return ["Imported from a tuner file, with the local size ", code(row.config), " and no times."];
  if (row.size_code == null) return ["No config has won: all failed, or the search was stopped before its final round."];
  if (row.origin === "captured" && !row.guess_only) {
    if (row.config === standard) return ["The program's own launch stays: nothing was clearly faster."];
    return [code(row.config), " beat the program's own launch. ", code(`lwstune show --source ${row.config_id}`), " prints its kernel."];
  }
  if (row.config === standard) return ["The default, ", code(standard), ", stays: nothing was clearly faster."];
  return [code(row.config), " beat the default, ", code(standard), "."];
}

function summaryPanel(row, reasons) {
  return element(
    "section", { className: "panel" },
    figures([
      ["Speed-up", times(row.speedup)], ["Tuned", micros(row.time_us)], ["Default", micros(row.default_time_us)],
      ["Result before", micros(row.previous_us)], ["GB/s", amount(row.gbps)], ["Of copy bandwidth", percent(row.share_of_copy)],
      ["Trials", whole(row.trials)],
    ]),
    element("p", { className: "verdict" }, verdict(row), " ", marksOf(row)),
    reasons.map((sentence) => element("p", { className: "reason" }, sentence)),
    row.guess_only && note("An older lwstune stored this result, so it no longer launches. Tune the problem again, and it serves as the first guess."),
    row.trials > 0 && row.first_trial == null && note("Its trials are left out of this page. Give its config_id to lwstune report to see them."),
  );
}

function stepsPanel(steps) {
  if (!steps.length) return null;
  const column = (title, key) => ({ title, className: "config", value: (step) => step[key] });
  const columns = [column("Kernel", "kernel"), column("Global size", "global_size"), column("Local size", "local_size"), column("Macros", "macros")];
  return panel("steps", "Steps", note("What the winner launches, in order. Its time runs from the first step's start to the last one's end."), plainTable(columns, steps));
}

function importancesPanel(shares) {
  if (!shares) return panel("importances", "What mattered", note("This page analyses only its newest problems. Give this config_id to lwstune report, or to lwstune.importances()."));
  if (!shares.length) return null;
  const columns = [
    { title: "Parameter", className: "config", value: ([name]) => name },
    { title: "", className: "bars", cell: ([, share]) => bar(share) },
    { title: "Importance", className: "number", cell: ([, share]) => percent(share) },
  ];
  return panel("importances", "What mattered", note("How much of the difference between the trials' times each parameter explains."), plainTable(columns, shares));
}

function trialsPanel(row, trials) {
  const best = least(trials.map((trial) => trial.time_us || Infinity)), [counts, ...remarks] = detail.counts[row.number];
  const roles = (trial) => [isWinner(row, trial) && mark("winner", "good"), isDefault(row, trial) && mark("default")];
  const time = { title: "µs in the search", className: "number", rising: true, value: (trial) => trial.time_us || null, cell: (trial) => amount(trial.time_us || null) };
  const columns = [
    { title: "Trial", className: "number", rising: true, value: (trial) => trial.number, cell: (trial) => whole(trial.number) },
    { title: "Config", className: "config", value: (trial) => trial.config, cell: (trial) => [`${trial.config} `, ...roles(trial)] },
    { title: "Status", value: (trial) => trial.status, cell: (trial) => (trial.failed ? mark(trial.status, "bad") : trial.status) },
    time,
    { ...time, title: "Against the fastest", className: "number wide", cell: (trial) => times(trial.time_us / best || null) },
  ];
  const made = panel("trials", "Trials", counts && note(`Configs: ${counts}.`), remarks.map((remark) => note(`${remark}.`)));
  const table = pagedTable(made, columns, { sortBy: time, onchange: (view) => table.show(trials, view) });
  table.show(trials, {});
  return made;
}

function failuresPanel(trials) {
  const failures = trials.filter((trial) => trial.failed);
  const groups = [...groupBy(failures, (trial) => JSON.stringify([trial.status, trial.reason])).values()];
  const entry = (members) => {
    const { status, reason = `The reasons past this problem's first ${report.most_reasons} are left out. lwstune.trials() has them.` } = members[0];
    const named = members.slice(0, MOST_CONFIGS_NAMED).map((trial) => trial.config), unnamed = members.length - named.length;
    return element(
      "details", { open: groups.length === 1 },
      element("summary", {}, mark(status, "bad"), element("b", {}, `${whole(members.length)} × `), reason.trim().split("\n")[0]),
      reason && element("pre", {}, reason),
      note(named.join(" · "), unnamed > 0 && ` and ${whole(unnamed)} more`),
    );
  };
  const summary = `${whole(failures.length)} of ${counted(trials.length, "trial")} failed.`;
  return panel("failures", "Failures", note(summary), groups.sort((a, b) => b.length - a.length).map(entry));
}
