// What a winner launches, and the launch and the source that it replaces.

const TERMS = [
  ["in lockstep", "one new work-item runs several of the original's together, statement by statement, so that they share loads and fill vectors"],
  ["grid-stride loop", "a loop in which each of a few work-items steps through the data by the global size"],
];

// Explains each of the rewriter's parameters that the winner has changed.
function transformsOf(problem) {
  if (problem.winner_code == null || problem.default_code == null) return [];
  const winner = configOf(problem, problem.winner_code), standard = configOf(problem, problem.default_code);
  const changed = winner.values.filter(([name, value]) => name !== "rewritten" && value !== valueOf(standard, name) && meaningOf(name, winner));
  return [...changed.map(([name, value]) => [`${name}=${value}`, meaningOf(name, winner)]), ...TERMS.filter(([words]) => winner.rewriter && winner.config.includes(words))];
}

function launchesPanel({ before, after, rewrites, rules }) {
  const labelled = (when, steps) => steps.map((step, number) => ({ ...step, when: steps.length > 1 ? `${when} ${number + 1}` : when }));
  const steps = before.length ? [...labelled("Before", before), ...labelled("After", after)] : labelled("Step", after);
  const column = (title, key, otherwise = "") => ({ title, className: "config", value: (step) => step[key] || otherwise });
  const isOneKernel = steps.every((step) => step.kernel === steps[0].kernel);
  const columns = [
    steps.length > 1 && { title: "", value: (step) => step.when },
    !isOneKernel && column("Kernel", "kernel"),
    column("Global size", "global_size"),
    column("Local size", "local_size", DRIVERS_SIZE[0]),
    steps.some((step) => step.macros) && column("Macros", "macros"),
  ];
  const ruleColumns = [column("Config", "config"), column("Runs for", "serves"), { title: "µs here", className: "number", cell: (rule) => amount(rule.time_us) }];
  const made = panel(
    "launches", before.length ? "What changed" : "What the winner launches",
    after.length > 1 && note("The time runs from the first step's start to the last one's end."),
    plainTable(columns.filter(Boolean), steps),
    rules.length === 1 && note(`It runs for ${rules[0].serves}.`),
    rules.length > 1 && element("div", { className: "rules" }, note("A call runs the first of these configs that allows it, and else the default."), plainTable(ruleColumns, rules)),
    rewrites.map(sourcesOf),
  );
  // A program may hold many kernels, so each text opens at this one.
  const draw = () => made.querySelectorAll("pre mark").forEach((name) => (name.parentElement.scrollTop = name.offsetTop - 10));
  return { panel: made, draw };
}

function sourcesOf({ kernel, sources }) {
  if (!sources) return note("This page has no room for its source. ", code("lwstune show --source"), " prints the rewrite.");
  const definition = new RegExp(`(?<=\\bvoid\\b[^;{}]{0,200}?)\\b${kernel.replace(/\W/g, "\\$&")}(?=\\s*\\()`);
  const figure = (title, text) => {
    const at = text.search(definition), end = at + kernel.length;
    const parts = at < 0 ? [text] : [text.slice(0, at), element("mark", {}, kernel), text.slice(end)];
    return element("figure", {}, element("figcaption", {}, title), element("pre", { tabIndex: 0, ariaLabel: title }, parts));
  };
  return element("div", { className: "pair sources" }, figure("Original", detail.sources[sources[0]]), figure("Rewritten", detail.sources[sources[1]]));
}
