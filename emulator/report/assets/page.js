// Brings the page's figures to life: drawing, the shared zoom, the keyboard, saving and printing.

const PRINT_WIDTH_PX = 680;
const SAVED_WIDTH_PX = 960;
const PLOTLY_OPTIONS = { displayModeBar: false, doubleClick: false, showTips: false };

const dataIn = (element) => JSON.parse(element.querySelector(":scope > script").textContent);
const clockForm = document.getElementById("clock");
const clock = clockForm && dataIn(clockForm);
const printMedia = matchMedia("print");
let printing = false;
let timeSpan;

class View {
  constructor(figure) {
    this.figure = figure;
    this.plot = figure.querySelector(".plot");
    this.data = dataIn(figure);
    this.ownSpan = undefined;
    this.cursor = -1;
    this.stale = true;
    this.plot.addEventListener("keydown", (event) => this.onKey(event));
    this.plot.addEventListener("blur", () => this.say(""));
    figure.querySelector("[data-save=svg]").addEventListener("click", () => this.saveSvg());
    figure.querySelector("[data-save=csv]").addEventListener("click", () => this.save("csv", asCsv(this.rows())));
  }

  get span() {
    return this.data.timed ? timeSpan : this.ownSpan;
  }

  get folded() {
    return this.figure.closest("details:not([open])") !== null;
  }

  shape(width) {
    return chartFigure(this.data, width, clock, this.span && [...this.span]);
  }

  rows() {
    return chartRows(this.data);
  }

  // What the arrow keys step through: each position along the axis that is in view.
  stops() {
    const { series, x: axis } = this.data;
    const [from, to] = this.plot.layout.xaxis.range.map((end) => (axis.log ? 10 ** end : end));
    const positions = [...new Set(series.flatMap((each) => each.x))].filter((x) => from <= x && x <= to);
    return positions.sort((a, b) => a - b).map((x) => () => {
      const values = series.map((each) => {
        const lasts = ["steps", "band", "stack"].includes(each.mark);
        return [each.name, valueAt(each, each.x.findLastIndex((at) => (lasts ? at <= x : at === x)))];
      });
      const said = values.filter(([, value]) => value).map((pair) => pair.join(" "));
      if (this.data.timed) Plotly.Fx.hover(this.plot, { xval: x });
      return `${axis.title} ${positionOn(axis, x)}: ${said.join("; ")}`;
    });
  }

  draw() {
    const first = !this.plot.layout;
    const { data, layout } = this.shape(printing ? PRINT_WIDTH_PX : this.plot.clientWidth);
    this.stale = false;
    layout.legend.uirevision = "kept"; // a series that the reader has hidden stays hidden
    Plotly.react(this.plot, data, layout, PLOTLY_OPTIONS);
    if (!first) return;
    this.plot.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) this.onDragged([change["xaxis.range[0]"], change["xaxis.range[1]"]]);
    });
    this.plot.on("plotly_doubleclick", () => this.zoom(undefined));
    this.plot.on("plotly_click", ({ points }) => points[0].customdata && reveal(points[0].customdata));
  }

  onDragged(span) {
    if (this.data.timed || this instanceof TreeView) this.zoom(span);
  }

  zoom(span) {
    this.cursor = -1;
    if (this.data.timed) return zoomTime(span);
    this.ownSpan = span;
    this.draw();
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.plot.layout) return;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const scale = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (step) {
      const stops = this.stops();
      this.cursor = Math.min(Math.max(this.cursor + step * (event.shiftKey ? 10 : 1), 0), stops.length - 1);
      this.say(stops[this.cursor]?.() ?? "");
    } else if (scale) {
      const [from, to] = this.plot.layout.xaxis.range;
      const [middle, reach] = [(from + to) / 2, (scale * (to - from)) / 2];
      this.zoom([middle - reach, middle + reach]);
    } else if (event.key === "0") {
      this.zoom(undefined);
    } else {
      return;
    }
    event.preventDefault();
  }

  say(text) {
    this.figure.querySelector(".readout").textContent = text;
  }

  // A saved chart goes into papers, so it is light, of one width, and has its title.
  async saveSvg() {
    document.documentElement.classList.add("light");
    const { data, layout } = this.shape(SAVED_WIDTH_PX);
    const title = { text: asText(this.title), x: 0.01, y: 0.98, yanchor: "top", font: { size: 15, color: shade("ink") } };
    document.documentElement.classList.remove("light");
    Object.assign(layout, { title, height: layout.height + 60 }).margin.t += 28;
    const image = await Plotly.toImage({ data, layout }, { format: "svg", width: layout.width, height: layout.height });
    this.save("svg", decodeURIComponent(image.slice(image.indexOf(",") + 1)));
  }

  get title() {
    return this.figure.querySelector("h3").textContent;
  }

  save(suffix, text) {
    const link = document.createElement("a");
    link.download = `${this.title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "chart"}.${suffix}`;
    link.href = URL.createObjectURL(new Blob([text], { type: suffix === "svg" ? "image/svg+xml" : "text/csv" }));
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }
}

class TreeView extends View {
  constructor(figure) {
    super(figure);
    this.slider = figure.querySelector("input");
    this.slider.addEventListener("input", () => this.zoom(undefined));
  }

  shape(width) {
    return treeFigure(this.data, this.slider.valueAsNumber, width, this.span && [...this.span]);
  }

  rows() {
    return treeRows(this.data, this.slider.valueAsNumber);
  }

  stops() {
    return cellsOf(this.data, this.slider.valueAsNumber).map((cell) => () => `Depth ${cell.row}: ${describeCell(cell)}`);
  }

  draw() {
    const moment = describeMoment(this.data, this.slider.valueAsNumber, clock);
    this.figure.querySelector("output").textContent = moment;
    this.slider.setAttribute("aria-valuetext", moment);
    super.draw();
  }

  showMoment(time) {
    const index = this.data.frames.findIndex((frame) => frame.time_s >= time);
    this.slider.value = index < 0 ? this.slider.max : index;
    this.zoom(undefined);
  }
}

const views = [...document.querySelectorAll("figure")].map((figure) => (
  figure.matches(".tree") ? new TreeView(figure) : new View(figure)
));

// One chart at a time, so that the page answers while it draws.
let drawing;
function redraw(outdated = views) {
  for (const view of outdated) view.stale = true;
  clearTimeout(drawing);
  const next = views.find((view) => view.stale && !view.folded);
  document.body.ariaBusy = Boolean(next);
  if (!next) return;
  drawing = setTimeout(() => {
    next.draw();
    redraw([]);
  });
}

function zoomTime([from, to] = [0, clock.end_s]) {
  [from, to] = [Math.max(from, 0), Math.min(to, clock.end_s)];
  timeSpan = from < to ? [from, to] : [0, clock.end_s || 1];
  [clockForm.from.value, clockForm.to.value] = timeSpan.map((end) => Number(end.toFixed(2)));
  redraw(views.filter((view) => view.data.timed));
}

function reveal(id) {
  const fold = document.getElementById(id);
  if (!fold?.matches("details")) return;
  for (let each = fold; each; each = each.parentElement.closest("details")) each.open = true;
  fold.querySelector("summary").focus();
  fold.scrollIntoView();
}

// A browser does not wait for timers before it prints.
function setPrinting(now) {
  printing = now;
  document.documentElement.classList.toggle("light", now);
  for (const view of now ? views : []) if (!view.folded) view.draw();
  redraw(now ? [] : views);
}

if (clock) {
  clockForm.addEventListener("change", () => {
    const span = [clockForm.from.valueAsNumber, clockForm.to.valueAsNumber];
    if (span[0] < span[1]) zoomTime(span);
  });
  clockForm.window.addEventListener("click", () => zoomTime(clock.window));
  clockForm.all.addEventListener("click", () => zoomTime());
  for (const button of document.querySelectorAll(".zoom")) {
    button.addEventListener("click", () => {
      zoomTime([Number(button.dataset.from), Number(button.dataset.to)]);
      views.find((view) => view instanceof TreeView)?.showMoment(Number(button.dataset.at));
      document.querySelector("figure.timed")?.scrollIntoView({ block: "nearest" });
    });
  }
  zoomTime();
}
for (const link of document.querySelectorAll("table a[href^='#']")) {
  link.addEventListener("click", () => reveal(link.hash.slice(1)));
}
document.addEventListener("toggle", () => redraw([]), true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => printing || redraw());
printMedia.addEventListener("change", () => setPrinting(printMedia.matches));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
addEventListener("resize", () => printing || redraw(views.filter((view) => view.plot.layout?.width !== view.plot.clientWidth)));
redraw();
