// One problem: why its config won, and what failed.

const MOST_CONFIGS_NAMED = 8;
const STATUSES = {
  ok: "gave the right output, and was timed in full",
  pruned: "gave the right output, but was so slow that the search stopped timing it",
  wrong: "gave the wrong output",
  out_of_bounds: "touched memory outside its buffers",
  unreached: "a rewrite with float operations that no check could reach, so it may not win",
  build_error: "did not compile",
  launch_error: "the driver refused to launch it",
  crash: "ended the process that ran it",
  timeout: "ran for too long, and was stopped",
};
const dialog = byId("detail");
let detail;

function configOf(problem, code) {
  const [config, extents, params] = detail.configs[code];
  return { code, config, extents, ...detail.params[params], isWinner: code === problem.winner_code, isDefault: code === problem.default_code, isStep: Boolean(problem.range) };
}

const configCell = (each) => [`${each.config} `, each.isWinner && (each.isStep ? mark("best in this search") : mark("winner", "good")), each.isDefault && mark("default")];

function trialsOf(problem) {
  const columns = detail.trials;
  return Array.from({ length: problem.trials }, (_, position) => {
    const at = problem.first_trial + position, status = detail.statuses[columns.status[at]];
    return {
      ...configOf(problem, columns.config[at]), number: position + 1, time_us: columns.time_us[at], status,
      failed: status !== "ok" && status !== "pruned",
      reason: detail.reasons[detail.reason_of_trial[at]],
    };
  });
}

function finalistsOf(problem) {
  return problem.finalists
    .map(([code, count, low, q1, median, q3, high]) => ({ ...configOf(problem, code), count, low, q1, median, q3, high }))
    .sort((a, b) => a.median - b.median);
}

// Fills the dialog, and gives the functions that draw its charts.
function fillDetail(row) {
  detail ??= JSON.parse(byId("detail-data").textContent);
  const tuned = row.time_us && `tuned ${new Date(row.tuned_at * 1000).toLocaleString()}`;
  const about = [row.kernel, programsText(row), row.calls, devices[row.on].name, devices[row.on].about, tuned];
  if (!detail.problems[row.problem_id]) {
    const command = code(`lwstune report ${row.config_id}`);
    fillDialog(row.config_id, about, [summaryPanel(row, [["Its trials and its launch are left out of this page. ", command, " shows them."]])]);
    return [];
  }
  const problem = { ...row, ...detail.problems[row.problem_id] };
  const trials = trialsOf(problem), timed = trials.filter((trial) => trial.time_us), finalists = finalistsOf(problem);
  const heat = trials.length > 0 && heatPanel(trials, problem.importances ?? []), progress = timed.length > 0 && progressPanel(problem, timed);
  const change = problem.launches && !row.range && launchesPanel(problem.launches);
  const pair = (...panels) => panels.some(Boolean) && element("div", { className: "pair" }, panels);
  fillDialog(row.config_id, about, [
    summaryPanel(row, row.range ? [] : whyNotFaster(timed, finalists), row.range ? [] : transformsOf(problem)),
    change?.panel,
    heat.panel,
    pair(progress.panel, finalists.length > 0 && finalistsPanel(finalists)),
    pair(trials.length > 0 && importancesPanel(problem.importances, trials[0]), row.failures > 0 && failuresPanel(trials)),
    trials.length > 0 && trialsPanel(problem, trials),
  ]);
  return [change, heat, progress].filter(Boolean).map((part) => part.draw);
}

function fillDialog(title, about, panels) {
  byId("detail-title").textContent = title;
  byId("detail-device").textContent = about.filter(Boolean).join(" · ");
  clear(byId("detail-body"));
  byId("detail-body").append(...panels.filter(Boolean));
}

function verdict(row) {
  if (row.origin === "imported") return ["Imported from a tuner file, with the local size ", code(row.config), " and no times."];
  if (!row.config) return ["No config has won: all failed, or the search was stopped before its final round."];
  if (row.range) return stepVerdict(row);
  const isCaptured = row.origin === "captured" && !row.guess_only;
  if (row.config === row.default) return [...(isCaptured ? ["The program's own launch"] : ["The default, ", code(row.default), ","]), " stays: nothing was clearly faster."];
  return isCaptured ? ["This beat the program's own launch: ", element("b", {}, row.config), "."] : [code(row.config), " beat the default, ", code(row.default), "."];
}

function stepVerdict(row) {
  const range = link(addressOfRange(row.range), `the range ${rangeText(row.range)}`);
  const apart = row.searched !== row.config && [" The search below chose ", code(row.searched), ", which does not run: the range keeps a few configs that do well at many sizes."];
  return ["At this size ", range, " runs ", code(row.config), row.time_us ? ", and these are its times." : ", which it has not timed here.", ...(apart || [])];
}

function summaryPanel(row, reasons, transforms = []) {
  const said = element("p", { className: "verdict" }, verdict(row), " ", marksOf(row));
  return element(
    "section", { className: "panel" },
    figures([
      ["Speed-up", times(row.speedup)], ["Tuned", micros(row.time_us)], ["Default", micros(row.default_time_us)],
      ["Result before", micros(row.previous_us)], ["GB/s", amount(row.gbps)], ["Of copy bandwidth", percent(row.share_of_copy)],
      ["Trials", whole(row.trials)],
    ]),
    said,
    reasons.map((sentence) => element("p", { className: "reason" }, sentence)),
    row.guess_only && note("An older lwstune stored this result, so it no longer launches. Tune the problem again, and it serves as the first guess."),
    glossary([...transforms, ...(namesDriver(said.textContent) ? [DRIVERS_SIZE] : [])]),
  );
}

function importancesPanel(shares, trial) {
  const made = (...children) => panel("importances", "What mattered", ...children);
  if (!shares) return made(note("This page analyses only its newest problems. Give this config_id to lwstune report, or to lwstune.importances()."));
  if (!shares.length) return made(note("Too few trials passed to tell."));
  const rest = shares.at(-1), varied = shares.slice(0, -1), isClear = ([, share]) => share >= 0.005;
  const idle = varied.filter((each) => !isClear(each)).map(([name]) => name).join(", ");
  if (!varied.some(isClear)) return made(element("p", { className: "reason" }, `Nothing clearly mattered: the trials are too few, or their times too alike, to tell a parameter's effect from noise. They varied ${idle}.`));
  const columns = [
    { title: "Parameter", className: "config", value: ([name]) => [...breakable(name), meaningOf(name, trial) && note(meaningOf(name, trial))] },
    { title: "", className: "bars", cell: (each) => bar(each[1], each === rest ? "before" : "") },
    { title: "Share", className: "number", cell: ([, share]) => percent(share) },
  ];
  return made(
    note("How much of the difference between the trials' times each parameter explains."),
    plainTable(columns, [...varied.filter(isClear), rest]),
    idle && element("p", { className: "reason" }, `No clear effect: ${idle}.`),
  );
}

function meaningOf(name, { rewriter }) {
  if (name === "unexplained") return "noise, and parameters that matter only together";
  return /^local_[xyz]$/.test(name) ? `the local size along ${name.at(-1)}` : rewriter && new Map(detail.meanings).get(name);
}

function trialsPanel(problem, trials) {
  const best = least(trials.map((trial) => trial.time_us || Infinity)), [counts, ...remarks] = problem.counts;
  const time = { title: "µs in the search", className: "number", rising: true, value: (trial) => trial.time_us || null, cell: (trial) => amount(trial.time_us || null) };
  const columns = [
    { title: "Trial", className: "number", rising: true, value: (trial) => trial.number, cell: (trial) => whole(trial.number) },
    { title: "Config", className: "config", value: (trial) => trial.config, cell: configCell },
    { title: "Status", value: (trial) => trial.status, cell: (trial) => (trial.failed ? mark(trial.status, "bad") : trial.status) },
    time,
    { ...time, title: "Against the fastest", className: "number wide", cell: (trial) => times(trial.time_us / best || null) },
  ];
  const made = panel("trials", "Trials", counts && note(`Configs: ${counts}.`), remarks.map((remark) => note(`${remark}.`)));
  localTable(made, columns, trials, { sortBy: time });
  const statuses = new Set(trials.map((trial) => trial.status));
  made.append(glossary([...Object.entries(STATUSES).filter(([status]) => statuses.has(status)), ...(trials.some((trial) => namesDriver(trial.config)) ? [DRIVERS_SIZE] : [])]));
  return made;
}

function failuresPanel(trials) {
  const failures = trials.filter((trial) => trial.failed);
  const groups = [...groupBy(failures, (trial) => JSON.stringify([trial.status, trial.reason])).values()];
  const entry = (members) => {
    const { status, reason = `The reasons past this problem's first ${detail.most_reasons} are left out. lwstune.trials() has them.` } = members[0];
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
