// What every part of the page shares. Users' text enters the page only through `element` and `plain`.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("overview-data").textContent);
const { devices, programs, ranges } = report;
const rows = report.columns.key.map((_, number) => {
  const row = {};
  for (const name in report.columns) row[name] = report.columns[name][number];
  return row;
});

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const note = (...text) => element("p", { className: "note" }, ...text);
const mark = (text, tone = "") => element("span", { className: `mark ${tone}` }, text);
// Lets a long name wrap after an underscore.
const breakable = (text) => text.split(/(?<=_)/).flatMap((part, number) => (number ? [element("wbr"), part] : [part]));
const code = (text) => element("code", {}, text);
const panel = (name, title, ...children) => element("section", { className: `panel ${name}` }, element("h3", {}, title), ...children);

// Explains words of the page, given as [word, meaning].
const glossary = (pairs) =>
  element("dl", { className: "glossary note" }, pairs.map(([word, meaning]) => element("div", {}, element("dt", {}, word), element("dd", {}, meaning))));
const DRIVERS_SIZE = ["driver's size", "the launch gives no local size, so the OpenCL driver chooses one"];
const namesDriver = (config) => /driver/.test(config);

function figures(pairs) {
  const known = pairs.filter(([, value]) => value !== NONE);
  const figure = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl", { className: "figures" }, known.map(figure));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const NONE = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const threeDigits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }).format;
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const amount = (value, unit = "") => (value == null ? NONE : (value >= 100 ? whole : threeDigits)(value) + unit);
const micros = (value) => amount(value, " µs");
const times = (value) => (value == null ? NONE : `${value.toFixed(value < 10 ? 2 : 1)}×`);
const percent = (share) => (share == null ? NONE : `${whole(share * 100)}%`);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const total = (values) => values.reduce((sum, value) => sum + value, 0);
const least = (values) => values.reduce((low, value) => Math.min(low, value), Infinity);
const most = (values) => values.reduce((high, value) => Math.max(high, value), -Infinity);
const geometricMean = (values) => (values.length ? Math.exp(total(values.map(Math.log)) / values.length) : null);
const duration = (us) => (us >= 1e6 ? amount(us / 1e6, " s") : us >= 1e3 ? amount(us / 1e3, " ms") : micros(us));
const gain = (value) => element("span", { className: value >= 1.05 ? "gain" : "" }, times(value));

function shortened(text, length) {
  const half = Math.floor(length / 2);
  return text.length <= length ? text : `${text.slice(0, half)}…${text.slice(1 - half)}`;
}

// Shortens each, but keeps different texts different: those that would collide show the place where they part.
function shortenedApart(texts, length) {
  const labels = new Map(texts.map((text) => [text, shortened(text, length)]));
  const colliding = () => [...groupBy(labels.keys(), (text) => labels.get(text)).values()].filter((group) => group.length > 1);
  for (const group of colliding()) {
    let common = 0;
    while (group.every((text) => text[common] === group[0][common])) common++;
    const head = Math.floor(length / 3), from = Math.max(head, common - 3), to = from + length - head - 2;
    for (const text of group) labels.set(text, `${text.slice(0, head)}${from > head ? "…" : ""}${text.slice(from, to)}${to < text.length ? "…" : ""}`);
  }
  for (const group of colliding()) group.forEach((text, number) => labels.set(text, `${labels.get(text)} #${number + 1}`));
  return texts.map((text) => labels.get(text));
}

// A device's label says no more than is needed to tell it from its namesakes.
for (const namesakes of groupBy(devices, (device) => device.name).values()) {
  const details = [
    (device) => device.platform,
    (device) => device.driver,
    (device) => (device.compute_units ? "" : "older lwstune"),
    (device) => device.compute_units > 0 && counted(device.compute_units, "compute unit"),
    (device) => device.version,
  ];
  const needed = [], kinds = (chosen) => new Set(namesakes.map((device) => JSON.stringify(chosen.map((detail) => detail(device))))).size;
  for (const detail of details) if (kinds([...needed, detail]) > kinds(needed)) needed.push(detail);
  for (const device of namesakes) {
    const apart = needed.map((detail) => detail(device)).filter(Boolean);
    device.label = apart.length ? `${device.name} (${apart.join(", ")})` : device.name;
    const more = needed.filter((detail) => details.indexOf(detail) > 1).map((detail) => detail(device));
    device.about = [device.platform, device.driver && `driver ${device.driver}`, ...more].filter(Boolean).join(" · ");
  }
}

// The calls that a result or a range is for, beyond what its name says.
const callsOf = (item) => [item.variant, item.fixed_scalars && `only for ${item.fixed_scalars}`].filter(Boolean).join("; ");

const rowsOfId = groupBy(rows, (row) => row.config_id);
const programsOf = new Map(report.programs_of);
for (const row of rows) {
  // A captured launch's variant is a digest, which says nothing by itself.
  const telling = row.origin !== "captured" || rowsOfId.get(row.config_id).some((other) => other.variant !== row.variant);
  Object.assign(row, { programs: programsOf.get(row.config_id) ?? [], calls: callsOf({ variant: telling && row.variant, fixed_scalars: row.fixed_scalars }) });
}
// A range runs in place of an older result, so such a row takes the range's config and times.
const rangeOfId = new Map(ranges.map((range) => [range.id, Object.assign(range, { steps: [] })]));
for (const row of rows.filter((each) => report.range_steps[each.problem_id])) {
  const step = report.range_steps[row.problem_id], range = rangeOfId.get(step.range);
  const unknown = { gbps: null, share_of_copy: null, previous_us: null, regression: false };
  Object.assign(row, step, unknown, { range, config: step.config ?? row.default, searched: row.config, calls: callsOf(range), scalars: "" });
  range.steps.push(row);
}
for (const alike of groupBy(rows.filter((row) => row.scalars), (row) => JSON.stringify([row.on, row.config_id, row.calls, row.stale])).values()) {
  if (new Set(alike.map((row) => row.scalars)).size === 1) continue;
  for (const row of alike) row.calls = [row.calls, `tuned at ${row.scalars}`].filter(Boolean).join("; ");
}

// As `lwstune show` judges: a current result before a stale one, and then the one that was tuned or confirmed last.
const currentFirst = (a, b) => (a.stale !== false) - (b.stale !== false) || b.updated_at - a.updated_at;
