// Draws a run or a search from its JSON. Names reach the page only through textContent.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const WIDTH = 1100, LEFT = 74, RIGHT = 16, TOP = 22, BOTTOM = 40;
const MOST_ROWS = 300; // of the table at a time, so that 20,000 operators stay quick
const COLOURS = {
    context: "#d0d7de", parameter: "#0072b2", optimizer: "#56b4e9", input: "#009e73",
    activation: "#e69f00", gradient: "#cc79a7", scratch: "#8c6d31", workspace: "#f0e442",
    "rounding and cache": "#8c959f",
};

function add(parent, tag, attributes = {}, text = "") {
    const drawn = tag === "svg" || parent instanceof SVGElement;
    const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag)
                       : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return parent.appendChild(node);
}

function size(bytes) {
    const unit = Math.min(3, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));
    return (bytes / 1024 ** unit).toFixed(unit ? 1 : 0) + [" B", " KiB", " MiB", " GiB"][unit];
}

const highest = values => values.reduce((a, b) => Math.max(a, b), 0);
const charts = document.createElement("div");
document.body.insertBefore(charts, document.querySelector("h2"));

// `labels` has the text under each of the evenly spaced points.
function chart(title, axis, labels, top, format, height) {
    add(charts, "h2", {}, title);
    const svg = add(charts, "svg", {viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": title});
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
    add(svg, "line", {x1: LEFT, x2: WIDTH - RIGHT, y1: y(limit), y2: y(limit), stroke: "#cf222e",
                      "stroke-dasharray": "6 4", class: "limit"});
    add(svg, "text", {x: LEFT + 6, y: y(limit) - 6, fill: "#cf222e"}, `${data.card.name}: ${size(limit)}`);
}

function bytesOfKind(op, kind) {
    const context = data.peak.context_bytes;
    if (kind === "context") return context;
    return kind in op.kinds ? op.kinds[kind] : Math.max(0, op.device_bytes - op.tensor_bytes - context);
}

function drawOperators() {
    const gpu = data.failure ? data.failure.gpu : data.peak.gpu;
    const ops = (data.whole_net_ops || data.ops).filter(op => op.gpu === gpu);
    const top = Math.max(limit, highest(ops.map(op => op.device_bytes))) * 1.05;
    const room = data.failure ? ", if the card had room" : "";
    const plot = chart(`Memory after each operator on GPU ${gpu}${room}`, "operator",
                       ops.map(op => op.index), top, size, 380);
    let level = ops.map(() => 0);
    const layers = Object.keys(COLOURS).map(
        kind => [kind, level = level.map((below, i) => below + bytesOfKind(ops[i], kind))]);
    for (const [kind, values] of layers.reverse()) fill(plot, values, COLOURS[kind]);
    markLimit(plot);
    const legend = add(charts, "p", {class: "legend"});
    for (const [kind, colour] of Object.entries(COLOURS)) {
        const item = add(legend, "span");
        add(item, "i").style.background = colour;
        item.append(kind);
    }
    const failed = data.failure ? ops.findIndex(op => op.index === data.failure.op) : -1;
    if (failed < 0) return;
    const at = plot.x(failed + 0.5), right = at > WIDTH / 2;
    add(plot.svg, "line", {x1: at, x2: at, y1: TOP - 4, y2: plot.y(0), stroke: "#cf222e", class: "failure"});
    add(plot.svg, "text", {x: at, y: TOP - 8, fill: "#cf222e", "text-anchor": right ? "end" : "start"},
        `fails: ${data.failure.type} \u2192 ${data.failure.output}`);
}

function drawIterations() {
    const peaks = data.iterations.map(iteration => iteration.device_bytes);
    const plot = chart("Peak of each iteration", "iteration", peaks.map((_, i) => i),
                       Math.max(limit, highest(peaks)) * 1.05, size, 200);
    fill(plot, peaks, COLOURS.parameter);
    markLimit(plot);
}

function drawFrontier() {
    const byScale = data.max_scale !== null;
    const values = data.frontier.map(point => (byScale ? point.max_scale : point.device_bytes) || 0);
    const plot = chart(byScale ? "Largest scale for each batch" : "Memory for each batch", "batch",
                       data.frontier.map(point => point.batch), highest(values) * 1.1,
                       byScale ? String : size, 260);
    fill(plot, values, COLOURS.parameter);
}

function listOperators() {
    const columns = [["index", "#", String], ["type", "Operator"], ["output", "Output"], ["shape", "Shape"],
                     ["gpu", "GPU", String], ["delta_bytes", "Added", size],
                     ["tensor_bytes", "Total", size], ["device_bytes", "Device", size]];
    const rows = data.ops.map(op => ({...op, shape: op.shape ? op.shape.join("x") : ""}));
    add(document.body, "h2", {}, "Operators");
    const filter = add(document.body, "input", {type: "search", placeholder: "Filter by type, output or module"});
    const count = add(document.body, "span", {id: "count"});
    const table = add(document.body, "table", {id: "operators"});
    const head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
    let key = "index", direction = data.failure ? -1 : 1;
    function show() {
        const wanted = filter.value.toLowerCase();
        const found = rows.filter(row => `${row.type} ${row.output} ${row.module || ""}`.toLowerCase().includes(wanted));
        found.sort((a, b) => direction * ((a[key] > b[key]) - (a[key] < b[key])));
        count.textContent = `${Math.min(found.length, MOST_ROWS)} of ${found.length} shown`;
        body.replaceChildren();
        for (const row of found.slice(0, MOST_ROWS)) {
            const line = add(body, "tr", data.failure && data.failure.op === row.index ? {class: "failed"} : {});
            for (const [name, , format] of columns)
                add(line, "td", format ? {class: "number"} : {}, format ? format(row[name]) : row[name]);
        }
    }
    for (const [name, title, format] of columns)
        add(head, "th", format ? {class: "number"} : {}, title).onclick = () => {
            direction = key === name ? -direction : format === size ? -1 : 1;
            key = name;
            show();
        };
    filter.oninput = show;
    show();
}

if (data.frontier) drawFrontier();
if (data.ops) {
    drawOperators();
    if (data.iterations.length > 1) drawIterations();
    listOperators();
}
