"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const charts = JSON.parse(document.getElementById("charts").textContent);

// Tables

function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("number");
  const lowFirst = !numeric || ["Rank", "IDSW", "FP", "FN"].includes(heading.textContent);
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : lowFirst;
  for (const other of all("th", table)) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return numeric ? cell.dataset.value : cell.textContent.trim();
  };
  const order = (a, b) => (ascending ? 1 : -1) * (numeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
  // Each body is one ranking, so unlike protocols stay apart. Empty cells go last either way.
  for (const body of table.tBodies) {
    body.append(...[...body.rows].sort((a, b) => (key(a) && key(b) ? order(key(a), key(b)) : !key(a) - !key(b))));
  }
}

function filterRows(input) {
  const words = input.value.toLowerCase().split(/\s+/);
  for (const row of all("tbody tr", input.closest(".view"))) {
    const text = all(".name, .mark", row).map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
}

// Charts

// Plotly reads a subset of HTML in its labels, and %{...} in its templates.
const plain = (text) => text.replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
const clipped = (text, most) => plain(text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text);

function heatFigure(chart, width) {
  const axis = (labels) => ({
    tickvals: labels.map((_, index) => index),
    ticktext: labels.map((label) => clipped(label, width < 600 ? 18 : 40)),
    showgrid: false,
    ticks: "",
    ticklabelstandoff: 6,
  });
  const trace = {
    type: "heatmap", z: chart.values, zmin: chart.range[0], zmax: chart.range[1], xgap: 3, ygap: 3, hoverongaps: false,
    colorscale: [[0, "#eef5fb"], [0.5, "#8fc1e3"], [1, "#08457e"]], showscale: false,
    text: chart.values.map((row) => row.map((value) => value?.toFixed(1) ?? "")),
    texttemplate: "%{text}",
    customdata: chart.rows.map((row) => chart.columns.map((column) => plain(`${row} + ${column}`))),
    hovertemplate: "%{customdata}<br>HOTA %{z:.2f}<extra></extra>",
  };
  const slanted = width / chart.columns.length < 110;
  return {
    data: [trace],
    width: Math.max(width, 120 + 36 * chart.columns.length),
    height: (slanted ? 130 : 60) + 36 * chart.rows.length,
    xaxis: { ...axis(chart.columns), side: "top" },
    yaxis: { ...axis(chart.rows), autorange: "reversed" },
  };
}

function seriesFigure(chart, width) {
  const data = chart.series.toSorted((a, b) => a.layer - b.layer).map((series) => ({
    legendrank: chart.series.indexOf(series) + 1,
    type: "scatter", mode: chart.kind === "lines" ? "lines+markers" : "markers", x: series.x, y: series.y,
    name: clipped(series.name, 44), text: series.labels.map(plain), cliponaxis: false,
    marker: { color: series.color, symbol: series.shape, size: 10, opacity: 0.9 },
    line: { color: series.color, dash: series.dash, width: 2 },
    hovertemplate: `%{text}<br>${chart.x} %{x:.3~r}<br>${chart.y} %{y:.2~f}<extra></extra>`,
  }));
  const beside = width > 800;
  const longest = Math.max(...chart.series.map((series) => Math.min(44, series.name.length)));
  const legendRows = Math.min(12, Math.ceil(data.length / Math.max(1, Math.floor(width / (60 + 7 * longest)))));
  const ticks = chart.ticks ? { tickvals: chart.ticks } : {};
  return {
    data,
    width,
    height: beside ? 380 : 330 + 20 * legendRows,
    legend: beside ? {} : { orientation: "h", yref: "container", y: 0, yanchor: "bottom", maxheight: 20 * legendRows + 10 },
    xaxis: { title: { text: chart.x, standoff: 8 }, ...(chart.log && { type: "log", tickformat: ".3~r" }), ...ticks },
    yaxis: { title: { text: chart.y, standoff: 8 }, range: chart.range },
  };
}

function draw(element) {
  if (!element.clientWidth || !window.Plotly) return;
  const chart = charts[element.dataset.chart];
  const style = getComputedStyle(element);
  const { data, xaxis, yaxis, ...size } = (chart.kind === "heat" ? heatFigure : seriesFigure)(chart, element.clientWidth);
  const axis = { gridcolor: style.borderTopColor, zeroline: false, automargin: true, fixedrange: true };
  const layout = {
    ...size,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    font: { color: style.color, family: style.fontFamily, size: 12 },
    margin: { l: 8, r: 12, t: 12, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: chart.kind !== "heat",
    hovermode: "closest",
    dragmode: false,
  };
  Plotly.react(element, data, layout, { displayModeBar: false });
  element.dataset.width = element.clientWidth;
}

// A chart is drawn once it has a width, which it gets when its view is shown.
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.dataset.width !== String(target.clientWidth)) setTimeout(draw, 0, target);
  }
});

function redraw() {
  for (const element of all(".chart")) {
    delete element.dataset.width;
    draw(element);
  }
}

// The page

function showView(index) {
  const views = all(".view");
  views.forEach((view, other) => (view.hidden = other !== index));
  const { condition, class: name } = views[index].dataset;
  const cards = all(".switch");
  for (const card of cards) card.hidden = card.dataset.condition !== condition || (name && card.dataset.class !== name);
  if (cards.length) document.getElementById("gallery").hidden = cards.every((card) => card.hidden);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", redraw);
document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ? root.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  redraw();
});
const chooser = document.getElementById("view");
chooser.addEventListener("change", () => showView(chooser.selectedIndex));
for (const heading of all(".sortable th")) heading.addEventListener("click", () => sortBy(heading));
for (const input of all(".filter")) input.addEventListener("input", () => filterRows(input));
for (const select of all(".metric")) {
  select.addEventListener("change", () => {
    all(".curves", select.closest(".view")).forEach((curves, index) => (curves.hidden = index !== select.selectedIndex));
  });
}
// Plotly comes after this script, so that the tables work while it starts.
addEventListener("load", () => all(".chart").forEach((element) => sizes.observe(element)));
if (chooser.length) showView(chooser.selectedIndex);
