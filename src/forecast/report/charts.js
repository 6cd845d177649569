// Drawing. Text only ever enters the page as text nodes, so no name can become markup.

function make(namespace, tag, attributes, children) {
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => make("http://www.w3.org/1999/xhtml", tag, attributes, children);
const svg = (tag, attributes = {}, ...children) => make("http://www.w3.org/2000/svg", tag, attributes, children);

const figure = (number, least = 4) =>
  number?.toLocaleString("en", { minimumSignificantDigits: least, maximumSignificantDigits: 4 }) ?? "–";
const range = (count) => Array.from({ length: count }, (_, index) => index);

/** The least and the greatest of some numbers, among which null is missing. */
function extent(numbers) {
  const known = numbers.filter((number) => number != null);
  return known.length ? [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))] : [0, 1];
}

/** Round numbers that enclose a range. */
function roundTicks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 6, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough), first = Math.floor(low / step);
  return range(Math.max(2, Math.ceil(high / step) - first + 1)).map((index) => (first + index) * step);
}

/** From pale to dark, for a share from 0 to 1. */
const shade = (share) => `hsl(${55 - 65 * share} 85% ${86 - 54 * share}%)`;

/**
 * Draws series of `{name, colour, values, band, bars}` over the positions of `labels`, and shows the values under the
 * pointer. A band is the lower and the upper values.
 */
function chart(host, { labels, series, fromZero = false, ticks, pick }) {
  const [width, height, left, bottom] = [Math.max(host.clientWidth, 300), 250, 52, 226];
  const [least, most] = extent(series.flatMap(({ values, band = [] }) => values.concat(...band)));
  const levels = roundTicks(fromZero ? Math.min(0, least) : least, most), pitch = (width - left - 8) / labels.length;
  const x = (index) => left + (index + 0.5) * pitch;
  const y = (value) => bottom - ((bottom - 10) * (value - levels[0])) / (levels.at(-1) - levels[0]);
  const point = (values) => (index) => `${x(index).toFixed(1)},${y(values[index]).toFixed(1)}`;

  const every = Math.ceil((7 * extent(labels.map((label) => label.length))[1] + 14) / pitch);
  const marks = ticks ?? labels.map((label, index) => [index, label]).filter(([index]) => index % every === 0);
  const axes = [
    levels.map((level) => svg("line", { class: "grid", x1: left, x2: width - 8, y1: y(level), y2: y(level) })),
    levels.map((level) => svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, figure(level, 1))),
    marks.map(([index, label]) => svg("text", { x: x(index), y: bottom + 17, "text-anchor": "middle" }, label)),
  ];
  const shapes = series.flatMap(({ colour, values, band, bars }) => {
    if (bars) {
      const bar = (index) => (values[index] == null ? "" : `M${point(values)(index)}V${bottom}`);
      const style = `stroke: ${colour}; stroke-width: ${pitch > 4 ? 0.8 * pitch : pitch}`;
      return svg("path", { d: range(labels.length).map(bar).join(""), style });
    }
    const outline = (run) => `M${run.map(point(band[0])).concat(run.toReversed().map(point(band[1]))).join("L")}Z`;
    const area = band && svg("path", { d: runs(band[0]).map(outline).join(""), style: `fill: ${colour}; opacity: 0.18` });
    const line = runs(values).map((run) => `M${run.map(point(values)).join("L")}h0`).join("");
    const dot = (index) => svg("circle", { cx: x(index), cy: y(values[index]), r: 2.5, style: `fill: ${colour}` });
    const dots = pitch > 12 ? runs(values).flat().map(dot) : [];
    return [area ?? [], svg("path", { class: "curve", d: line, style: `stroke: ${colour}` }), dots].flat();
  });

  const cursor = svg("line", { class: "cursor", y1: 10, y2: bottom }), legend = html("div", { class: "legend" });
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", class: pick ? "picks" : "" }, ...axes, shapes, cursor);
  const under = (event) => {
    const box = picture.getBoundingClientRect(), across = ((event.clientX - box.left) * width) / box.width;
    return Math.max(0, Math.min(labels.length - 1, Math.floor((across - left) / pitch)));
  };
  const show = (index) => {
    const isShown = index != null;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, isShown ? x(index) : -9);
    const key = ({ name, colour, values }) =>
      html("span", {}, html("i", { style: `background: ${colour}` }), isShown ? `${name} ${figure(values[index])}` : name);
    legend.replaceChildren(...series.map(key), html("span", { class: "aside" }, isShown ? labels[index] : ""));
  };
  picture.onpointermove = (event) => show(under(event));
  picture.onpointerleave = () => show(null);
  picture.onclick = (event) => pick?.(under(event));
  show(null);
  host.replaceChildren(legend, picture);
}

/** The runs of positions at which values are not missing. */
function runs(values) {
  const all = [];
  values.forEach((value, index) => {
    if (value == null) return;
    if (values[index - 1] == null) all.push([]);
    all.at(-1).push(index);
  });
  return all;
}

/** A square of `[row, column, weight]` cells, which names the one under the pointer. */
function heatMap(title, rows, columns, cells) {
  const canvas = html("canvas", { width: columns.length, height: rows.length }), pen = canvas.getContext("2d");
  const most = extent(cells.map((cell) => cell[2]))[1], weights = new Map();
  for (const [row, column, weight] of cells) {
    weights.set(row * columns.length + column, weight);
    pen.fillStyle = shade(Math.sqrt(weight / (most || 1)));
    pen.fillRect(column, row, 1, 1);
  }
  const idle = `Darkest: ${figure(most, 1)}`, readout = html("div", { class: "aside" }, idle);
  canvas.onpointerleave = () => readout.replaceChildren(idle);
  canvas.onpointermove = ({ offsetX, offsetY }) => {
    const place = (offset, labels) => Math.max(0, Math.min(labels.length - 1, Math.floor((offset / canvas.clientWidth) * labels.length)));
    const [row, column] = [place(offsetY, rows), place(offsetX, columns)];
    readout.replaceChildren(`${rows[row]} → ${columns[column]}: ${figure(weights.get(row * columns.length + column), 1)}`);
  };
  return html("figure", {}, html("figcaption", {}, title), canvas, readout);
}

