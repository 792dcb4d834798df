// All that the reader has chosen lives in the address after "#", so links, reloading, Back and Forward keep it.

let address = {};
const watchers = [];

function linkTo(changes) {
  const entries = Object.entries({ ...address, ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

// With "replace", Back skips the state before this one.
function go(changes, how = "push") {
  const link = linkTo(changes);
  if (link === linkTo({})) return;
  history[`${how}State`](null, "", link);
  followAddress();
}

// Calls `update` at the start, and whenever one of these parts of the address has changed.
const watch = (names, update) => watchers.push({ names, update });

function followAddress() {
  address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  for (const watcher of watchers) {
    const seen = JSON.stringify(watcher.names.map((name) => address[name] ?? ""));
    if (seen === watcher.seen) continue;
    watcher.seen = seen;
    watcher.update();
  }
}

const NO_DETAIL = { problem: "", range: "", key: "", split: "" };
const addressOf = (row) => ({ ...NO_DETAIL, problem: row.config_id, key: devices.length > 1 || rowsOfId.get(row.config_id).length > 1 ? row.key : "" });

// A link with only a config_id opens its current result.
function addressedRow() {
  const candidates = [...(rowsOfId.get(address.problem) ?? [])].sort(currentFirst);
  return candidates.find((row) => row.key === address.key) ?? candidates.find(isOnChosenDevice) ?? candidates[0];
}

function link(changes, text, properties = {}) {
  const made = element("a", { href: linkTo(changes), draggable: false, ...properties }, breakable(text));
  // The rest of the address may have changed since the link was made.
  made.onpointerenter = made.onfocus = () => (made.href = linkTo(changes));
  made.onclick = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (!event.detail || !hasSelectionIn(made)) go(changes);
  };
  return made;
}

const hasSelectionIn = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

// Typing a word makes one step in the history, not one for each letter.
function bindControl(control, name, pageName) {
  let typed = null;
  control.addEventListener("input", () => {
    const goesOn = control.type === "search" && typed === location.hash;
    go({ [name]: control.value, [pageName]: "" }, goesOn ? "replace" : "push");
    typed = location.hash;
  });
  const restore = () => {
    if (control.value !== (address[name] ?? "")) control.value = address[name] ?? "";
    if (control.selectedIndex === -1) control.value = "";
  };
  watch([name], restore);
  // A browser may put its own idea of the value back after loading the page.
  addEventListener("pageshow", restore);
}
