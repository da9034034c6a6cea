// Turns a chart of chart.py into plotly's traces and layout, and into CSV. Nothing here has state.
"use strict";

const NARROW_PX = 600;
const LABEL_CHARACTERS_MAX = 18;

const shade = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faded = (name, opacity) => `rgba(${channels(shade(name))},${opacity})`;
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const amount = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 });
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// plotly reads some HTML in every label.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function valueAt(series, index) {
  const [value, low, high] = [series.y, series.low, series.high].map((values) => values?.[index]);
  if (value == null) return "";
  if (high != null) return `${amount(value)} (${amount(low)} to ${amount(high)})`;
  return low == null || low === value ? amount(value) : `${amount(low)} to ${amount(value)}`;
}

const tickAt = (axis, value) => axis.ticks?.find(([at]) => Math.abs(at - value) < 0.5 * !axis.log + 1e-9)?.[1];
const positionOn = (axis, value) => tickAt(axis, value) ?? amount(value);

function tracesOf(series, chart) {
  const color = shade(series.color);
  const said = (index) => (chart.timed ? "" : `${positionOn(chart.x, series.x[index])}: `) + valueAt(series, index);
  const trace = {
    type: "scatter",
    name: asText(shortened(series.name, 60)),
    legendgroup: series.name,
    x: series.x,
    y: series.y,
    customdata: series.links,
    hovertext: series.y.map((_, index) => asText(said(index))),
    hovertemplate: "%{hovertext}",
    mode: { dots: "markers", "line+dots": "lines+markers" }[series.mark] ?? "lines",
    line: { color, width: 1.8, dash: series.dashed ? "dot" : "solid" },
    marker: {
      color,
      size: chart.timed ? 4 : 7,
      symbol: series.hollow?.map((hollow) => (hollow ? "circle-open" : "circle")),
    },
  };
  if (series.high) {
    const distances = (ends) => ends.map((end, index) => (end == null ? null : Math.abs(end - series.y[index])));
    trace.error_y = { array: distances(series.high), arrayminus: distances(series.low), color, thickness: 1.2 };
  }
  const steps = { ...trace.line, shape: "hv" };
  switch (series.mark) {
    case "bars":
      return [{ ...trace, type: "bar", texttemplate: "%{y:.3~r}", textposition: "outside", cliponaxis: false }];
    case "steps":
      return [{ ...trace, line: { ...steps, width: series.color === "ink" ? 1.2 : 1.8 } }];
    case "stack":
      return [{ ...trace, line: { ...steps, width: 0 }, stackgroup: "all", fillcolor: faded(series.color, 0.8) }];
    case "band":
      return [
        { ...trace, y: series.low, line: steps, showlegend: false, hoverinfo: "skip", hovertemplate: null },
        { ...trace, line: steps, fill: "tonexty", fillcolor: faded(series.color, 0.25) },
      ];
    default:
      return [trace];
  }
}

function axisOf(axis) {
  return {
    title: { text: asText(axis.title), standoff: 6 },
    type: axis.log ? "log" : "linear",
    dtick: axis.log ? "D2" : undefined,
    rangemode: axis.ticks ? "normal" : "tozero",
    tickmode: axis.ticks ? "array" : undefined,
    tickvals: axis.ticks?.map(([at]) => at),
    ticktext: axis.ticks?.map(([, text]) => asText(text)),
    minorloglabels: "complete",
    gridcolor: faded("line", 0.6),
    zerolinecolor: shade("line"),
    automargin: true,
  };
}

function layoutOf(width, legendEntries) {
  const characters = legendEntries.reduce((sum, name) => sum + Math.min(name.length, 60) + 10, 0);
  const legendRows = legendEntries.length > 1 ? Math.min(Math.ceil((8 * characters) / width), 8) : 0;
  return {
    width,
    height: 280 + 22 * legendRows,
    margin: { l: 58, r: 10, t: 12, b: 42 },
    paper_bgcolor: shade("card"),
    plot_bgcolor: shade("card"),
    font: { family: "system-ui, sans-serif", size: 12, color: shade("grey") },
    hoverlabel: { bgcolor: shade("card"), font: { color: shade("ink") }, namelength: -1 },
    showlegend: legendRows > 0,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 0, yref: "container", yanchor: "bottom" },
  };
}

// The values within a span of time, so that zooming to a small fault enlarges it.
function extentWithin(chart, [from, to]) {
  const stacked = [];
  let [low, high] = [0, 0];
  for (const series of chart.series) {
    series.x.forEach((x, index) => {
      if (x > to || (series.x[index + (series.mark !== "dots")] ?? x) < from) return;
      const value = series.y[index] + (series.mark === "stack" ? (stacked[index] ?? 0) : 0);
      stacked[index] = value;
      [low, high] = [Math.min(low, series.low?.[index] ?? value), Math.max(high, value)];
    });
  }
  const margin = 0.06 * (high - low || 1);
  return [low - (low < 0 || !high ? margin : 0), high + margin];
}

function marksOf(clock, [from, to], width) {
  const tall = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  const span = (x0, x1, fillcolor) => ({ ...tall, type: "rect", x0, x1, fillcolor, line: { width: 0 } });
  const rule = (x, color, dash) => ({ ...tall, type: "line", x0: x, x1: x, line: { color: shade(color), dash, width: 1 } });
  const shapes = [span(...clock.window, faded("grey", 0.08))];
  for (const fault of clock.faults) {
    if (fault.healed_at_s != null) shapes.push(span(fault.at_s, fault.healed_at_s, faded("green", 0.16)));
    shapes.push(rule(fault.at_s, "red", fault.repeat ? "dot" : "dash"));
  }
  const shown = clock.faults.filter((fault) => !fault.repeat && from <= fault.at_s && fault.at_s <= to);
  const brief = width < NARROW_PX && shown.length > 1;
  const label = (x, text, color, row) => ({
    x, text: asText(text), yref: "paper", y: 1, yanchor: "bottom", yshift: 13 * row, borderpad: 0,
    showarrow: false, font: { color: shade(color), size: 11 },
  });
  const annotations = shown.map((fault, turn) =>
    label(fault.at_s, brief ? `${fault.number}` : shortened(fault.name, LABEL_CHARACTERS_MAX), "red", 1 - (turn % 2)),
  );
  const healedAt = shown[0]?.healed_at_s;
  if (shown.length === 1 && healedAt != null && healedAt <= to) {
    shapes.push(rule(healedAt, "green", "solid"));
    annotations.push(label(healedAt, `healed at ${amount(healedAt)} s`, "green", 0));
  }
  return { shapes, annotations };
}

function chartFigure(chart, width, clock, span) {
  const layout = layoutOf(width, chart.series.map((series) => series.name));
  Object.assign(layout, { xaxis: axisOf(chart.x), yaxis: axisOf(chart.y), hovermode: "closest" });
  if (chart.series.some((series) => series.mark === "bars")) layout.margin.t = 22;
  if (span) layout.xaxis.range = span;
  if (chart.timed) {
    Object.assign(layout, marksOf(clock, span, width), { hovermode: "x unified" });
    Object.assign(layout.xaxis, { hoverformat: ".2~f", showgrid: false });
    Object.assign(layout.yaxis, { range: extentWithin(chart, span), fixedrange: true, automargin: false });
    layout.margin.t = 30;
  }
  return { data: chart.series.flatMap((series) => tracesOf(series, chart)), layout };
}

function chartRows(chart) {
  const ranged = chart.series.some((series) => series.low);
  const rows = [["series", chart.x.title, chart.y.title, ...(ranged ? ["low", "high"] : [])]];
  for (const series of chart.series) {
    series.x.forEach((x, index) => {
      const [value, low, high] = [series.y, series.low, series.high ?? series.y].map((values) => values?.[index]);
      const range = ranged ? [low, low == null ? null : high] : [];
      if (value != null) rows.push([series.name, tickAt(chart.x, x) ?? x, value, ...range]);
    });
  }
  return rows;
}

// Text that a spreadsheet would take for a formula gets an apostrophe.
function asCsv(rows) {
  const field = (cell) =>
    typeof cell === "string" ? `"${cell.replace(/^[=+\-@\t]/, "'$&").replaceAll('"', '""')}"` : (cell ?? "");
  return rows.map((row) => `${row.map(field).join(",")}\r\n`).join("");
}
