// Plots the charts that charts.py builds.
"use strict";

const BLUE = "#2f78c9", RED = "#e5383f", GREY = "#7d8a97", GRID_COLOR = "rgba(128,140,152,0.18)";

function buildSeriesFigure({ x: xValues, y, low, high, alerts, outside, hasTimeAxis }) {
  // Plotly converts numeric times to the browser's time zone, but not strings.
  const x = hasTimeAxis ? xValues.map((ms) => new Date(ms).toISOString().slice(0, -1)) : xValues;
  const traces = [
    {
      // An alert is a vertical line in all charts of its key, and a marker where the value is outside the band.
      x: alerts.flatMap((index) => [x[index], x[index], null]), y: alerts.flatMap(() => [0, 1, null]),
      yaxis: "y2", mode: "lines", opacity: 0.25, line: { color: RED, width: 2 }, hoverinfo: "skip",
    },
    buildBandTrace(x, low, high),
    {
      x, y, mode: x.length < 64 ? "lines+markers" : "lines", marker: { size: 4 }, line: { color: BLUE, width: 1.2 },
      text: low.map((bound, index) => (bound === null ? "" : `<br>expected ${bound} to ${high[index]}`)),
      hovertemplate: `${hasTimeAxis ? "%{x|%Y-%m-%d %H:%M:%S}" : "record %{x}"}<br><b>%{y:,}</b>%{text}<extra></extra>`,
    },
    {
      x: outside.map((index) => x[index]), y: outside.map((index) => y[index]), mode: "markers",
      marker: { color: RED, size: 7 }, hoverinfo: "skip", cliponaxis: false,
    },
  ];
  const xaxis = { type: hasTimeAxis ? "date" : "linear", tickprefix: hasTimeAxis ? "" : "#", nticks: 7 };
  if (x.length > 1) xaxis.range = [x[0], x.at(-1)];
  return [traces, { xaxis, yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true } }];
}

// One polygon for each run of records that have a band, since a single fill would span the gaps.
function buildBandTrace(x, low, high) {
  const polygons = { x: [], y: [] };
  for (let start = 0, end = 0; start < x.length; start = ++end) {
    while (end < x.length && low[end] !== null && high[end] !== null) end++;
    if (end === start) continue;
    polygons.x.push(...x.slice(start, end), ...x.slice(start, end).reverse(), null);
    polygons.y.push(...low.slice(start, end), ...high.slice(start, end).reverse(), null);
  }
  return { ...polygons, mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: `${BLUE}2e`, hoverinfo: "skip" };
}

function buildHistogramFigure({ edges, counts, alerts, mean }) {
  const x = counts.map((_, bin) => (edges[bin] + edges[bin + 1]) / 2);
  const buildBars = (y, color) => ({ type: "bar", x, y, marker: { color }, hovertemplate: "%{x:.3g}: %{y:,}<extra></extra>" });
  const bars = buildBars(counts, `${BLUE}99`), layout = { barmode: "overlay", bargap: 0.08, dragmode: false };
  if (alerts) {
    const yaxis = { type: "log", dtick: 1, range: [-0.4, Math.log10(Math.max(...counts, ...alerts, 1)) + 0.2] };
    return [[bars, buildBars(alerts, `${RED}d9`)], { ...layout, yaxis }];
  }
  const line = { color: GREY, dash: "dash", width: 1.5 };
  return [[bars], { ...layout, shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: mean, y1: mean, line }] }];
}

function drawChart(element) {
  const data = JSON.parse(element.querySelector("script").textContent);
  const [traces, overrides] = data.kind === "series" ? buildSeriesFigure(data) : buildHistogramFigure(data);
  const axis = { gridcolor: GRID_COLOR, zeroline: false };
  const layout = {
    ...overrides,
    xaxis: { ...axis, showgrid: false, ticks: "outside", ticklen: 3, tickcolor: GRID_COLOR, ...overrides.xaxis },
    yaxis: { ...axis, nticks: 5, automargin: true, ticklabelstandoff: 4, ...overrides.yaxis },
    margin: { l: 44, r: 8, t: 6, b: data.hasTimeAxis ? 34 : 22 },
    font: { size: 11, color: GREY, family: getComputedStyle(element).fontFamily },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
  };
  const plot = element.querySelector(".plot") ?? element.appendChild(document.createElement("div"));
  plot.classList.add("plot");
  plot.style.height = "100%";
  for (const [name, range] of Object.entries(plot.zoomRanges ?? {})) layout[name].range = range;
  Plotly.react(plot, traces, layout, { displayModeBar: false, responsive: true, showTips: false, doubleClick: "autosize" });
  if (!plot.zoomRanges) trackZoom(plot);
}

function trackZoom(plot) {
  plot.zoomRanges = {};
  plot.on("plotly_relayout", (change) => {
    for (const name of ["xaxis", "yaxis"]) {
      if (change[`${name}.autorange`]) delete plot.zoomRanges[name];
      else if (`${name}.range[0]` in change || `${name}.range[1]` in change) plot.zoomRanges[name] = [...plot.layout[name].range];
    }
  });
}
