// Tables. A column has a `title`, the `value` that it sorts by, and optionally its `cell` and `className`.

const PAGE_ROWS = 20;
const DOUBLE_CLICK_MS = 250;

const cellsOf = (columns, item) => columns.map((column) => element("td", { className: column.className ?? "" }, (column.cell ?? column.value)(item)));
const headingOf = (column, content) => element("th", { className: column.className ?? "", scope: "col" }, content);
const tableOf = (headings, body) => element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, headings)), body));

function plainTable(columns, items) {
  const body = element("tbody", {}, items.map((item) => element("tr", {}, cellsOf(columns, item))));
  return tableOf(columns.map((column) => headingOf(column, column.title)), body);
}

function bar(share, kind = "") {
  const made = element("span", { className: `meter ${kind}` });
  made.style.width = `${100 * share}%`;
  return made;
}

// Draws one page of rows at a time. A view has `sort`, a column's title with "-" before it if descending, and `page`.
function pagedTable(parent, columns, { sortBy, open, onchange, pageRows = PAGE_ROWS }) {
  const body = element("tbody");
  const position = element("span", { className: "note", role: "status" });
  const startsDescending = (column) => Boolean(column.className?.includes("number")) && !column.rising;
  let view = {}, page = 1, sorted, descending;

  // A button that is really disabled would lose the focus.
  function turner(text, step) {
    const button = element("button", {}, text);
    button.onclick = () => {
      if (button.ariaDisabled === "true") return;
      onchange({ ...view, page: page + step > 1 ? String(page + step) : "" });
      const covered = parent.closest("dialog")?.querySelector(".bar").getBoundingClientRect().bottom ?? 0;
      const above = table.getBoundingClientRect().top - covered;
      if (above < 0) (parent.closest("dialog") ?? window).scrollBy(0, above - 8);
    };
    return button;
  }
  const previous = turner("Previous", -1), next = turner("Next", 1);

  const headings = columns.map((column) => {
    if (!column.value) return headingOf(column, column.title);
    const onclick = () => onchange({ sort: ((column === sorted ? !descending : startsDescending(column)) ? "-" : "") + column.title, page: "" });
    return Object.assign(headingOf(column, element("button", {}, column.title)), { onclick });
  });

  function order(first, second) {
    const a = sorted.value(first), b = sorted.value(second);
    if (a == null || b == null) return (a == null) - (b == null);
    return (typeof a === "string" ? naturally(a, b) : a - b) * (descending ? -1 : 1);
  }

  function line(item) {
    const made = element("tr", {}, cellsOf(columns, item));
    return open ? openedByClick(made, () => open(item)) : made;
  }

  function show(chosen, wanted) {
    view = wanted;
    const named = columns.find((column) => column.value && [column.title, `-${column.title}`].includes(view.sort));
    sorted = named ?? sortBy;
    descending = named ? view.sort !== named.title : Boolean(sortBy && startsDescending(sortBy));
    headings.forEach((heading, number) => (heading.ariaSort = columns[number] !== sorted ? null : descending ? "descending" : "ascending"));
    const items = sorted ? [...chosen].sort(order) : chosen, pages = Math.ceil(items.length / pageRows);
    page = Math.max(1, Math.min(parseInt(view.page) || 1, pages));
    const start = (page - 1) * pageRows, visible = items.slice(start, start + pageRows);
    body.replaceChildren(...visible.map(line));
    position.textContent = items.length ? `${whole(start + 1)}–${whole(start + visible.length)} of ${whole(items.length)}` : "Nothing matches the filter.";
    position.hidden = pages === 1 && !open;
    previous.ariaDisabled = page === 1;
    next.ariaDisabled = page >= pages;
    previous.hidden = next.hidden = pages <= 1;
  }

  const table = tableOf(headings, body);
  parent.append(table, element("div", { className: "pager" }, position, previous, next));
  return { show };
}

// A table that forgets its sorting and page when it is closed.
function localTable(parent, columns, items, options = {}) {
  const table = pagedTable(parent, columns, { ...options, onchange: (view) => table.show(items, view) });
  table.show(items, {});
  return parent;
}

// A table whose sorting and page are in the address, under names that start with `prefix`.
function addressedTable(parent, columns, { prefix, filters, items, ...options }) {
  const [sort, page] = [`${prefix}sort`, `${prefix}page`];
  const table = pagedTable(parent, columns, { ...options, onchange: (view) => go({ [sort]: view.sort, [page]: view.page }) });
  watch([sort, page, ...filters], () => table.show(items(), { sort: address[sort], page: address[page] }));
}

// Dragging over text, or a double click on it, selects the text and opens nothing.
function openedByClick(line, open) {
  let waiting;
  line.className = "opens";
  line.onmousedown = () => clearTimeout(waiting);
  line.onclick = (event) => {
    if (hasSelectionIn(line)) return;
    if (isOverText(event)) waiting = setTimeout(open, DOUBLE_CLICK_MS);
    else open();
  };
  return line;
}

function isOverText({ target, clientX: x, clientY: y }) {
  return [...target.childNodes].some((node) => {
    const range = new Range();
    range.selectNodeContents(node);
    return node instanceof Text && [...range.getClientRects()].some((box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom);
  });
}

// Every word must match. "VEC=1" and "8x4" match a whole part of the config, "pad_*" is a glob, and others match anywhere.
function matcher(text = "") {
  const tests = text.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const glob = /[*?[]/.test(word) && globPattern(word), isPart = /=.|^\d+(x\d+)*$/.test(word);
    return (names, settings) => {
      if (glob && [...names, ...settings].some((each) => glob.test(each))) return true;
      if (names.some((name) => name.includes(word))) return true;
      return settings.some((part) => (isPart ? part === word || part.endsWith(`.${word}`) : part.includes(word)));
    };
  });
  return (names, settings) => {
    const lowered = tests.length ? [names.map((name) => name.toLowerCase()), settings.toLowerCase().split(/[\s;,]+/)] : [];
    return tests.every((test) => test(...lowered));
  };
}

function globPattern(word) {
  const part = (found) => (found[0] === "*" ? ".*" : found === "?" ? "." : found.length > 1 ? found.replaceAll("\\", "\\\\") : `\\${found}`);
  try {
    return new RegExp(`^${word.replace(/\*+|\[[^\]]+\]|[?[\]\\^$.|+(){}]/g, part)}$`);
  } catch {
    return null; // such as "[z-a]", which can still match as plain text
  }
}
