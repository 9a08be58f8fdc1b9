// A step chart of sizes over time, with its legend. uPlot draws it, and is given no text of a log's.

const CHART_FONT = "12px system-ui, sans-serif";
const SIZE_STEPS = Array.from({ length: 64 }, (_, power) => 2 ** power);
const TIME_STEPS = [
  ...Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((lead) => lead * 10 ** power)).flat(),
  ...[10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * SECOND),
  ...[1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400, 24e3, 24e4, 24e5].map(
    (hours) => hours * 3600 * SECOND,
  ),
];

/**
 * uPlot wants one list of times. Where a trace rose and fell at one time, that time stands twice.
 * @param {Trace[]} traces
 * @returns {import("uplot").AlignedData}
 */
function alignTraces(traces) {
  const times = new Set([0, tracks.duration]);
  for (const { points, end } of traces) {
    for (let i = 0; i < points.length; i += 2) times.add(points[i]);
    times.add(end);
  }
  /** @type {number[]} */
  const xs = [];
  /** @type {(number | null)[][]} */
  const columns = traces.map(() => []);
  for (const time of [...times].sort((a, b) => a - b)) {
    const highs = traces.map(({ points }) => levelAt(points, time));
    const lasts = traces.map(({ points }) => levelAfter(points, time));
    for (const levels of highs.some((high, i) => high !== lasts[i]) ? [highs, lasts] : [lasts]) {
      xs.push(time);
      for (let i = traces.length - 1, below = 0; i >= 0; i--) {
        below += traces[i].isStacked ? levels[i] : 0;
        columns[i].push(time > traces[i].end ? null : traces[i].isStacked ? below : levels[i]);
      }
    }
  }
  return [xs, ...columns];
}

/** The canvas, in CSS pixels and clipped to the plot and the band above it. */
class Pen {
  /** @param {Plot} plot */
  constructor(plot) {
    this.plot = plot;
    this.context = plot.ctx;
    this.width = plot.bbox.width / uPlot.pxRatio;
    this.height = plot.bbox.height / uPlot.pxRatio;
  }

  /** @param {() => void} draw */
  within(draw) {
    const { context, plot } = this;
    context.save();
    context.translate(plot.bbox.left, plot.bbox.top);
    context.scale(uPlot.pxRatio, uPlot.pxRatio);
    context.beginPath();
    context.rect(-6, -plot.bbox.top, this.width + 12, this.height + plot.bbox.top + 6);
    context.clip();
    context.font = CHART_FONT;
    context.textAlign = "left";
    context.textBaseline = "alphabetic";
    draw();
    context.restore();
  }

  /** @param {number} time */
  x(time) {
    return this.plot.valToPos(time, "x");
  }

  /** @param {number} bytes */
  y(bytes) {
    return Math.max(0, this.plot.valToPos(bytes, "y"));
  }

  /** @param {number} time */
  shows(time) {
    return this.x(time) >= -1 && this.x(time) <= this.width + 1;
  }

  /**
   * @param {[number, number, number, number]} ends
   * @param {string} colour
   * @param {number} [width]
   * @param {number[]} [dashes]
   */
  line([x0, y0, x1, y1], colour, width = 1, dashes = []) {
    const { context } = this;
    context.strokeStyle = colour;
    context.lineWidth = width;
    context.setLineDash(dashes);
    context.beginPath();
    context.moveTo(x0, y0);
    context.lineTo(x1, y1);
    context.stroke();
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {string} colour
   */
  text(text, x, y, colour) {
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y);
  }
}

/**
 * @typedef {object} ChartOwner
 * @property {() => [number, number]} range
 * @property {(from: number, to: number) => void} zoom
 * @property {(pen: Pen) => void} draw
 */

/**
 * Powers of two, few enough to label.
 * @param {number} bottom
 * @param {number} top
 */
function logTicks(bottom, top) {
  const stride = Math.ceil(Math.log2(top / bottom) / 4);
  return SIZE_STEPS.filter(
    (size, power) => size >= bottom && size <= top && (power - 30) % stride === 0,
  );
}

class Chart {
  /**
   * @param {HTMLElement} figure
   * @param {number} height
   * @param {ChartOwner} owner
   */
  constructor(figure, height, owner) {
    this.figure = figure;
    this.area = find(".plot", figure);
    this.height = height;
    this.owner = owner;
    /** @type {Plot | undefined} */
    this.plot = undefined;
    /** @type {Trace[]} */
    this.traces = [];
    /** @type {Rule[]} */
    this.rules = [];
    /** @type {Set<string>} */
    this.hidden = new Set();
    this.isLog = false;
  }

  /** The traces that the reader has left on. */
  get shown() {
    return this.traces.filter((trace) => !this.hidden.has(trace.colour));
  }

  /**
   * @param {Trace[]} traces
   * @param {Rule[]} rules
   * @param {string} excuse for having no traces
   * @param {Node[]} extras for the legend
   */
  show(traces, rules, excuse, extras) {
    this.traces = traces.filter((trace) => trace.points.length);
    this.rules = this.traces.length ? rules : [];
    this.area.hidden = !this.traces.length;
    find(".empty", this.figure).textContent = this.traces.length ? "" : excuse;
    const caption = find("figcaption", this.figure);
    caption.replaceChildren(
      find("b", caption),
      ...this.traces.map((trace) => this.makeKey(trace)),
      ...this.rules.map((rule) =>
        make(
          "span",
          "key rule",
          rule.reach ? make("i", "") : "",
          `${rule.label} `,
          makeSize(rule.bytes),
        ),
      ),
      ...(this.traces.length ? extras : []),
    );
    this.build();
  }

  /**
   * @param {boolean} isOn
   * @param {(isOn: boolean) => void} set
   */
  makeSwitch(isOn, set) {
    const box = Object.assign(make("input", ""), { type: "checkbox", checked: isOn });
    box.addEventListener("change", () => {
      set(box.checked);
      this.build();
    });
    return box;
  }

  makeLogKey() {
    const box = this.makeSwitch(this.isLog, (isOn) => (this.isLog = isOn));
    return make("label", "key log", box, "Log scale");
  }

  /** @param {Trace} trace */
  makeKey(trace) {
    const box = this.makeSwitch(!this.hidden.has(trace.colour), (isOn) =>
      this.hidden[isOn ? "delete" : "add"](trace.colour),
    );
    box.style.accentColor = `var(--${trace.colour})`;
    const peak = trace.isStacked
      ? ""
      : make("span", "faint", "peak ", makeSize(highestPoint(trace.points).bytes));
    return make("label", `key ${trace.colour}`, box, `${trace.label} `, peak);
  }

  build() {
    this.plot?.destroy();
    this.plot = undefined;
    if (!this.traces.length) return;
    const peaks = this.shown.map((trace) => highestPoint(trace.points).bytes);
    const highest = Math.max(1024, ...peaks);
    const rules = this.rules.filter((rule) => rule.bytes <= rule.reach * highest);
    const top = (this.isLog ? 2 : 1.12) * Math.max(highest, ...rules.map((rule) => rule.bytes));
    const bottom = this.isLog ? Math.max(Math.min(highest, ...peaks) / 8, highest / 2 ** 16) : 0;
    const draw = (/** @type {Plot} */ plot) => {
      const pen = new Pen(plot);
      pen.within(() => {
        this.drawRules(pen, rules);
        this.owner.draw(pen);
      });
    };
    this.plot = new uPlot(
      {
        width: this.area.clientWidth,
        height: this.height,
        padding: [20, 28, 0, 0],
        legend: { show: false },
        scales: {
          x: { time: false, range: this.owner.range },
          y: { range: [bottom, top], distr: this.isLog ? 3 : 1 },
        },
        axes: this.axes(this.isLog ? logTicks(bottom, top) : undefined),
        series: [{}, ...this.shown.map((trace) => this.seriesOf(trace))],
        cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 5 } },
        hooks: { draw: [draw], setSelect: [(plot) => this.zoomToSelection(plot)] },
      },
      alignTraces(this.shown),
      this.area,
    );
  }

  /**
   * @param {number[] | undefined} ticks of the sizes, if uPlot is not to choose
   * @returns {import("uplot").Axis[]}
   */
  axes(ticks) {
    const grid = { stroke: colourOf("grid"), width: 1 };
    const look = { stroke: colourOf("faint"), font: CHART_FONT, grid, ticks: { show: false } };
    return [
      {
        ...look,
        size: 28,
        space: 96,
        incrs: TIME_STEPS,
        values: (_plot, times, _axis, _space, step) => times.map((time) => formatTime(time, step)),
      },
      {
        ...look,
        size: 66,
        incrs: SIZE_STEPS,
        ...(ticks && { splits: ticks, filter: (_plot, sizes) => sizes }),
        values: (_plot, sizes) => sizes.map(formatSize),
      },
    ];
  }

  /**
   * @param {Trace} trace
   * @returns {import("uplot").Series}
   */
  seriesOf(trace) {
    const stroke = colourOf(trace.colour);
    return {
      stroke,
      width: trace.isStacked ? 0 : 1.5,
      fill: trace.isStacked ? stroke : trace.isFilled ? `${stroke}30` : undefined,
      paths: uPlot.paths.stepped?.({ align: 1 }),
      points: { show: false },
    };
  }

  /**
   * @param {Pen} pen
   * @param {Rule[]} rules
   */
  drawRules(pen, rules) {
    let lastY = -Infinity;
    let x = 0;
    for (const { label, bytes } of [...rules].sort((a, b) => b.bytes - a.bytes)) {
      const y = pen.y(bytes);
      const text = `${label} ${formatSize(bytes)}`;
      x = y - lastY < 14 ? x : 6;
      pen.line([0, y, pen.width, y], colourOf("text"), 1, [6, 4]);
      pen.text(text, x, y - 4, colourOf("text"));
      x += pen.context.measureText(text).width + 12;
      lastY = y;
    }
  }

  /** @param {Plot} plot */
  zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.owner.zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }

  /**
   * The time under the pointer, and how much time a few pixels stand for. Null outside the plot.
   * @param {MouseEvent} event
   */
  aim(event) {
    if (!this.plot || event.target !== this.plot.over) return null;
    const x = event.clientX - this.plot.over.getBoundingClientRect().left;
    const time = this.plot.posToVal(x, "x");
    return { time, slack: this.plot.posToVal(x + 4, "x") - time };
  }
}
