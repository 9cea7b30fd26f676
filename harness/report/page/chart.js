// Axes, stacked areas and markers.
const WIDTH = 1100, LEFT = 74, RIGHT = 16, TOP = 22, BOTTOM = 40;
const RED = "#cf222e";
const KIND_COLOURS = {
    context: "#d0d7de", parameter: "#0072b2", optimizer: "#56b4e9", input: "#009e73",
    activation: "#e69f00", gradient: "#cc79a7", scratch: "#8c6d31", workspace: "#f0e442",
    other: "#7b68c8", "rounding and cache": "#8c959f",
};

// `labels` has the text under each of the evenly spaced points.
function chart(parent, title, axis, labels, top, format, height) {
    const svg = add(parent, "svg", {viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": title});
    const x = i => LEFT + (WIDTH - LEFT - RIGHT) * i / labels.length;
    const y = value => height - BOTTOM - (height - BOTTOM - TOP) * value / (top || 1);
    const step = 2 ** Math.ceil(Math.log2((top || 1) / 6));
    for (let value = 0; value <= top; value += step) {
        add(svg, "line", {x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value), stroke: "#e3e7eb"});
        add(svg, "text", {x: LEFT - 6, y: y(value) + 4, "text-anchor": "end"}, format(value));
    }
    for (let i = 0; i < labels.length; i += Math.ceil(labels.length / 12))
        add(svg, "text", {x: x(i + 0.5), y: height - BOTTOM + 16, "text-anchor": "middle"}, labels[i]);
    add(svg, "text", {x: WIDTH / 2, y: height - 4, "text-anchor": "middle"}, axis);
    return {svg, x, y};
}

// A staircase from 0 up to `values`, with at most one step for each pixel: the highest there.
function fill({svg, x, y}, values, colour) {
    const stride = Math.ceil(values.length / WIDTH);
    let path = `M${x(0)},${y(0)}`;
    for (let i = 0; i < values.length; i += stride)
        path += `V${y(highest(values.slice(i, i + stride))).toFixed(1)}` +
                `H${x(Math.min(i + stride, values.length)).toFixed(1)}`;
    add(svg, "path", {d: path + `V${y(0)}Z`, fill: colour});
}

const limit = data.card ? data.card.bytes - data.card.others_bytes : 0;

function markLimit({svg, y}) {
    if (!limit) return;
    add(svg, "line", {x1: LEFT, x2: WIDTH - RIGHT, y1: y(limit), y2: y(limit), stroke: RED,
                      "stroke-dasharray": "6 4", class: "limit"});
    add(svg, "text", {x: LEFT + 6, y: y(limit) - 6, fill: RED}, `${data.card.name}: ${size(limit)}`);
}

function titledChart(title, ...rest) {
    add(charts, "h2", {}, title);
    return chart(charts, title, ...rest);
}

// `layers` has the values and the colour of each, the lowest first.
function stack(plot, layers) {
    let level = [];
    const tops = layers.map(([values, colour]) => [level = values.map((v, i) => v + (level[i] || 0)), colour]);
    for (const [values, colour] of tops.reverse()) fill(plot, values, colour);
}

function markFailure(plot, point, text) {
    const at = plot.x(point + 0.5);
    add(plot.svg, "line", {x1: at, x2: at, y1: TOP - 4, y2: plot.y(0), stroke: RED, class: "failure"});
    add(plot.svg, "text", {x: at, y: TOP - 8, fill: RED, "text-anchor": at > WIDTH / 2 ? "end" : "start"}, text);
}
