// Draws one picture of the tree, from observers/snapshots.py, as rows of boxes.

const STATE_COLORS = { sound: "blue", detached: "grey", warming: "orange" };
const BORDER_FROM_PX = 4;

function cellsOf(pictures, index) {
  return pictures.frames[index].cells.map(([row, offset, hosts, stale, state, name]) => (
    { row, offset, hosts, stale, state, name: pictures.names[name] }
  ));
}

function describeCell(cell) {
  if (cell.state === "gone") return `${cell.name} is down or out of reach, and still counts for ${amount(cell.hosts)}`;
  const stale = cell.stale ? `, ${amount(cell.stale)} of them through hosts that are gone` : "";
  return `${cell.name} counts ${amount(cell.hosts)}${stale}${cell.state === "sound" ? "" : ` (${cell.state})`}`;
}

function describeMoment(pictures, index, clock) {
  const { time_s: time, live } = pictures.frames[index];
  const fault = clock.faults.findLast((each) => each.at_s <= time);
  const since = fault ? `, ${amount(time - fault.at_s)} s after ${fault.name}` : "";
  const roots = cellsOf(pictures, index).filter((cell) => cell.row === 0 && cell.state !== "detached");
  const tops = roots.slice(0, 3).map((root) => `Root ${describeCell(root)}.`).join(" ");
  return `At ${amount(time)} s${since}, ${amount(live)} hosts are up. ${tops || "There is no root."}`;
}

function colorOf(cell) {
  const red = channels(shade("red"));
  if (cell.state === "gone") return `rgb(${red})`;
  const share = cell.state === "sound" ? cell.stale / (cell.hosts || 1) : 0;
  const tint = share && 0.25 + 0.75 * share; // so that one host in a thousand still shows
  const own = channels(shade(STATE_COLORS[cell.state]));
  return `rgb(${own.map((value, at) => Math.round(value + (red[at] - value) * tint))})`;
}

function treeFigure(pictures, index, width, span) {
  const cells = cellsOf(pictures, index);
  const reach = Math.max(pictures.frames[index].live, 1, ...cells.map((cell) => cell.offset + cell.hosts));
  const range = span ?? [0, reach];
  const pixels = (cell) => (cell.hosts * (width - 70)) / (range[1] - range[0]);
  const depth = Math.max(3, ...cells.map((cell) => cell.row));
  const boxes = {
    type: "bar",
    orientation: "h",
    showlegend: false,
    y: cells.map((cell) => cell.row),
    x: cells.map((cell) => cell.hosts),
    base: cells.map((cell) => cell.offset),
    width: 0.9,
    marker: {
      color: cells.map(colorOf),
      line: { color: shade("card"), width: cells.map((cell) => (pixels(cell) < BORDER_FROM_PX ? 0 : 1)) },
    },
    text: cells.map((cell) => (pixels(cell) > 7 * cell.name.length + 6 && depth < 12 ? asText(cell.name) : "")),
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    textfont: { color: shade("card") },
    hovertext: cells.map((cell) => asText(describeCell(cell))),
    hovertemplate: "%{hovertext}<extra></extra>",
  };
  const keys = Object.entries({ ...STATE_COLORS, gone: "red" }).map(([name, color]) => (
    { type: "bar", orientation: "h", name, x: [null], y: [null], marker: { color: shade(color) } }
  ));
  const layout = layoutOf(width, keys.map((key) => key.name));
  Object.assign(layout.legend, { itemclick: false, itemdoubleclick: false });
  layout.barmode = "overlay";
  layout.xaxis = { ...axisOf({ title: "hosts counted" }), range, showgrid: false };
  layout.yaxis = {
    ...axisOf({ title: "depth" }),
    range: [depth + 0.5, -0.5], dtick: Math.ceil(depth / 10), showgrid: false, zeroline: false, fixedrange: true,
  };
  return { data: [boxes, ...keys], layout };
}

function treeRows(pictures, index) {
  const time = pictures.frames[index].time_s;
  const rows = cellsOf(pictures, index).map((cell) => [time, cell.name, cell.row, cell.hosts, cell.stale, cell.state]);
  return [["time (s)", "host", "depth", "hosts counted", "through hosts that are gone", "state"], ...rows];
}
