"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Strings among the children become text, so names are never read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Tables

const LOW_IS_GOOD = ["Rank", "ms/frame", "IDSW", "IDSW_devkit", "FP", "FN"];
const firstOrder = new Map(all(".sortable tbody").map((body) => [body, [...body.rows]]));

// `choice` is a heading after "up:" or "down:", or null for the order of the ranking.
function sortTable(table, choice) {
  const sign = choice?.startsWith("up:") ? 1 : -1;
  const heading = all("th", table).find((one) => one.textContent === choice?.replace(/^(up|down):/, ""));
  for (const other of all("th", table)) other.ariaSort = other !== heading ? null : sign > 0 ? "ascending" : "descending";
  const numeric = heading?.classList.contains("number");
  const key = (row) => (numeric ? row.cells[heading.cellIndex].dataset.value : row.cells[heading.cellIndex].textContent);
  const order = (a, b) => sign * (numeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
  // Each body is one ranking, so unlike protocols stay apart. Empty cells go last either way.
  const compare = (a, b) => (key(a) && key(b) ? order(key(a), key(b)) : !key(a) - !key(b));
  for (const body of table.tBodies) body.append(...(heading ? firstOrder.get(body).toSorted(compare) : firstOrder.get(body)));
}

function nextSort(heading) {
  const lowFirst = !heading.classList.contains("number") || LOW_IS_GOOD.includes(heading.textContent);
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : lowFirst;
  return `${ascending ? "up" : "down"}:${heading.textContent}`;
}

// Words before a plus are looked for in the tracker, and those after it in the embedder. Costs hold pluses too.
function matches(row, query) {
  const { tracker, embedder } = row.dataset;
  const holds = (text, words) => words.split(/\s+/).every((word) => text.toLowerCase().includes(word));
  const pluses = [...query.matchAll(/\+/g)].map((plus) => plus.index);
  const alone = /(^|\s)\+(\s|$)|^\+|\+$/.test(query);
  const marks = all(".mark", row).map((mark) => mark.textContent);
  if (!alone && holds([tracker, embedder, ...marks].join(" "), query)) return true;
  return pluses.some((at) => holds(tracker, query.slice(0, at)) && holds(embedder, query.slice(at + 1)));
}

function filterRows(view, text) {
  const query = text.trim().toLowerCase();
  const rows = all(".leaderboard tbody tr", view);
  const method = (row) => `${row.dataset.tracker}\n${row.dataset.embedder}`;
  const kept = new Set(rows.filter((row) => matches(row, query)).map(method));
  for (const row of all(".sortable tbody tr", view)) row.hidden = query !== "" && !kept.has(method(row));
  view.querySelector(".no-match").hidden = kept.size > 0;
  view.querySelector(".filter").value = text;
}

function suggestFilters(view) {
  const names = all(".leaderboard tbody tr", view).map((row) => row.dataset);
  const embedders = names.filter((name) => name.embedder).map((name) => `+ ${name.embedder}`);
  const suggestions = new Set([...names.map((name) => `${name.tracker} +`), ...embedders]);
  byId("filters").replaceChildren(...[...suggestions].map((value) => element("option", { value })));
}

// Charts

// Plotly reads a subset of HTML in its labels, and %{...} in its templates.
const plain = (text) => text.replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);

function draw(target) {
  if (!target.clientWidth || !window.Plotly) return;
  const plot = data.plots[target.dataset.plot];
  const traces = plot.series.toSorted((a, b) => b.is_control - a.is_control).map((series) => ({
    type: "scatter", mode: plot.axis ? "lines+markers" : "markers", x: series.x, y: series.y,
    text: series.labels.map(plain), cliponaxis: false,
    marker: { color: series.color, symbol: series.shape, size: 10, opacity: 0.9 },
    line: { color: series.color, dash: series.dash, width: 2 },
    hovertemplate: `%{text}<br>${plot.tick_labels ? "" : `${plain(plot.x)} %{x:.3~r}<br>`}${plot.y} %{y:.2~f}<extra></extra>`,
  }));
  const style = getComputedStyle(target);
  const axis = (text) => ({
    title: { text: plain(text), standoff: 8 }, gridcolor: style.borderTopColor, zeroline: false, automargin: true, fixedrange: true,
  });
  const levels = plot.series.flatMap((series) => series.x);
  const wide = Math.max(...levels) > 30 * Math.min(...levels);
  const logarithmic = { type: "log", tickformat: ".3~r", dtick: wide ? 1 : undefined };
  const ticks = { tickmode: "array", tickvals: plot.ticks, ticktext: plot.tick_labels?.map(plain) };
  const layout = {
    width: target.clientWidth,
    height: target.clientHeight,
    xaxis: { ...axis(plot.x), ...(plot.log && logarithmic), ...(plot.ticks && ticks) },
    yaxis: { ...axis(plot.y), range: plot.range },
    font: { color: style.color, family: style.fontFamily, size: 12 },
    margin: { l: 8, r: 16, t: 12, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
  };
  Plotly.react(target, traces, layout, { displayModeBar: false });
  target.dataset.width = target.clientWidth;
}

// A chart is drawn once it has a width, which it gets when its view is shown.
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.dataset.width !== String(target.clientWidth)) setTimeout(draw, 0, target);
  }
});

function redraw() {
  for (const target of all(".chart")) {
    delete target.dataset.width;
    draw(target);
  }
}

// Where the errors are. `pair` holds the numbers of the one or two methods that are compared.

const LETTERS = ["A", "B"];
const OPEN_SEQUENCES = 4;
const KINDS = {
  switch: { total: "IDSW", one: "switch", many: "switches", verb: "switches the id of" },
  miss: { total: "FN", one: "miss", many: "misses", verb: "misses" },
  false: { total: "FP", one: "false box", many: "false boxes", verb: "makes a false track of class" },
};

function lane(sequence, kind, method, pair) {
  const counts = sequence.timelines[method][kind];
  const most = Math.max(1, ...pair.flatMap((one) => sequence.timelines[one][kind]));
  const height = (count) => `height: ${count && Math.max(8, (100 * count) / most)}%`;
  const total = sequence.scores[method][KINDS[kind].total] ?? 0;
  const bars = counts.map((count) => element("i", { style: height(count), title: count }));
  const unknown = total && !counts.some(Boolean);
  return [
    element("span", { className: kind }, `${total.toLocaleString("en")} ${KINDS[kind][total === 1 ? "one" : "many"]}`),
    element("div", { className: `lane ${kind}` }, ...(unknown ? [element("small", {}, "times not recorded")] : bars)),
  ];
}

function side(sequence, method, pair, methods) {
  const pins = sequence.cards.flatMap((card, index) => {
    if (card.step === null || !card.ids[method] || !faults(card, method).includes(card.kind)) return [];
    const style = `left: ${(100 * (card.step + 0.5)) / sequence.length}%`;
    const onclick = () => byId(`event-${card.number}`).scrollIntoView({ block: "center" });
    return [element("button", { className: `pin ${card.kind}`, style, onclick }, index + 1)];
  });
  const score = sequence.scores[method].HOTA;
  const name = element("b", {}, `${LETTERS[pair.indexOf(method)]} · ${methods[method]}`);
  return element(
    "div", { className: "side" },
    element("p", {}, name, score === undefined ? "" : ` · ${score.toFixed(1)} HOTA`),
    ...Object.keys(KINDS).flatMap((kind) => lane(sequence, kind, method, pair)),
    element("small", {}, sequence.seconds ? `0 to ${sequence.seconds} s` : `${sequence.length} frames`),
    element("div", { className: "pins" }, ...pins),
  );
}

// What is wrong with a method's id in each frame of a card, if anything.
function faults(card, method) {
  let previous = null;
  return card.ids[method].map((id) => {
    const fault = card.kind === "false" ? "false" : id === null ? "miss" : previous !== null && id !== previous ? "switch" : "";
    previous = id ?? previous;
    return fault;
  });
}

function eventFigure(card, index, pair, methods) {
  const line = (label, cells) => element("tr", {}, element("td", {}, label), ...cells);
  const pictures = card.frames.map((frame, at) => {
    const crop = data.crops[card.number][at];
    const image = crop ? element("img", { src: `data:image/jpeg;base64,${crop}`, alt: `Frame ${frame}` }) : "";
    return element("td", {}, image, element("small", {}, `frame ${frame}`));
  });
  const shown = pair.includes(card.maker) ? pair : [card.maker, ...pair];
  const lines = shown.filter((method) => card.ids[method]).map((method) => {
    const cell = (fault, at) => element("td", { className: fault }, fault === "miss" ? "missed" : `id ${card.ids[method][at]}`);
    return line(LETTERS[pair.indexOf(method)] ?? "*", faults(card, method).map(cell));
  });
  const maker = `${methods[card.maker]} (${LETTERS[pair.indexOf(card.maker)] ?? "*"})`;
  const pin = element("span", { className: `pin ${card.kind}` }, index + 1);
  const avoiders = element(
    "details", {},
    element("summary", {}, `Avoided by ${card.avoiders.length} of the methods`),
    element("ul", {}, ...card.avoiders.map((method) => element("li", {}, methods[method]))),
  );
  return element(
    "figure", { className: "event", id: `event-${card.number}` },
    element("figcaption", {}, pin, ` ${maker} ${KINDS[card.kind].verb} ${card.subject}`),
    element("table", {}, line("", pictures), ...lines),
    card.avoiders.length ? avoiders : "",
  );
}

function showErrors({ methods, sequences }, state) {
  byId("gallery").hidden = !sequences.length;
  const chosen = ["a", "b"].map((id, first) => {
    const named = methods.indexOf(state.get(id));
    const method = named >= 0 ? named : Math.min(first, methods.length - 1);
    byId(id).replaceChildren(...methods.map((name, number) => element("option", { value: name, selected: number === method }, name)));
    return method;
  });
  document.querySelector(".pair").hidden = methods.length < 2;
  const pair = [...new Set(chosen)];
  const gap = ({ scores }) => (scores[chosen[0]].HOTA ?? 0) - (scores[chosen[1]].HOTA ?? 0);
  const blocks = sequences.toSorted((one, other) => Math.abs(gap(other)) - Math.abs(gap(one))).map((sequence, place) => {
    const lead = Math.abs(gap(sequence)).toFixed(1);
    const verdict = Number(lead) ? `${gap(sequence) > 0 ? "A" : "B"} leads by ${lead} HOTA` : "";
    const examples = sequence.cards.length ? `${sequence.cards.length} example${sequence.cards.length > 1 ? "s" : ""}` : "";
    const summary = element("summary", {}, sequence.name, element("small", {}, [verdict, examples].filter(Boolean).join(" · ")));
    const block = element("details", { className: "card sequence", open: place < OPEN_SEQUENCES }, summary);
    const fill = () => block.replaceChildren(
      summary,
      element("div", { className: "sides" }, ...pair.map((method) => side(sequence, method, pair, methods))),
      element("div", { className: "events" }, ...sequence.cards.map((card, index) => eventFigure(card, index, pair, methods))),
    );
    if (block.open) fill();
    else block.addEventListener("toggle", fill, { once: true });
    return block;
  });
  byId("sequences").replaceChildren(...blocks);
}

// The page. Its whole state is in the address, so Back, reloading and links all show what the controls say.

const readState = () => new URLSearchParams(location.hash.slice(1));
let errorsShown = null;

function show() {
  const state = readState();
  const chooser = byId("view");
  chooser.selectedIndex = Math.max(0, [...chooser.options].findIndex((option) => option.value === state.get("view")));
  const views = all(".view");
  views.forEach((view, index) => (view.hidden = index !== chooser.selectedIndex));
  const view = views[chooser.selectedIndex];
  if (!view) return;
  for (const table of all(".sortable", view)) sortTable(table, state.get(table.dataset.name));
  filterRows(view, state.get("filter") ?? "");
  for (const select of all(".metric", view)) {
    select.selectedIndex = Math.max(0, [...select.options].findIndex((option) => option.value === state.get("metric")));
    for (const curves of all(".curves", view)) curves.hidden = curves.dataset.metric !== select.value;
  }
  const wanted = JSON.stringify([chooser.selectedIndex, state.get("a"), state.get("b")]);
  if (wanted === errorsShown) return;
  errorsShown = wanted;
  suggestFilters(view);
  showErrors(data.errors[view.dataset.errors], state);
}

// Only another view is a step that Back undoes.
function change(key, value) {
  const state = readState();
  if (value) state.set(key, value);
  else state.delete(key);
  history[key === "view" ? "pushState" : "replaceState"](null, "", `#${state}`);
  show();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", redraw);
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ? root.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  redraw();
});
for (const id of ["view", "a", "b"]) byId(id).addEventListener("change", () => change(id, byId(id).value));
for (const select of all(".metric")) select.addEventListener("change", () => change("metric", select.value));
for (const input of all(".filter")) input.addEventListener("input", () => change("filter", input.value));
for (const heading of all(".sortable th")) {
  heading.addEventListener("click", () => change(heading.closest("table").dataset.name, nextSort(heading)));
}
addEventListener("popstate", show);
addEventListener("pageshow", show);
// Plotly comes after this script, so that the tables work while it starts.
addEventListener("load", () => all(".chart").forEach((target) => sizes.observe(target)));
show();
