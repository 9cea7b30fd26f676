// A recording's memory over time, and who holds it at the point that the reader chooses.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#7b68c8", "#f0e442"];
const REST = "the rest", REST_COLOUR = "#57606a", CACHE = "rounding and cache", CACHE_COLOUR = "#b6bec7";
const MOST_HOLDERS_SHOWN = 15;

// Repeated layers go together.
const moduleOf = holder => (holder.module || "").replace(/(^|\.)\d+(?=\.|$)/g, "$1*");
// Calls `visit` at each point up to `last`, with the bytes of each holder there.
function walk(last, visit = () => {}) {
    const held = data.timeline.holders.map(() => 0);
    data.timeline.points.slice(0, last + 1).forEach(({changes}, point) => {
        for (let i = 0; i < changes.length; i += 2) held[changes[i]] = changes[i + 1];
        visit(held, point);
    });
    return held;
}

// The longest module paths that leave little of the peak to "the rest".
function chooseModuleDepth() {
    const held = walk(data.timeline.peak);
    const paths = data.timeline.holders.map(holder => holder ? moduleOf(holder).split(".") : []);
    let depth = highest(paths.map(path => path.length));
    for (; depth > 1; depth--) {
        const sums = new Map();
        paths.forEach((path, i) => {
            const name = path.slice(0, depth).join(".");
            sums.set(name, (sums.get(name) || 0) + held[i]);
        });
        const coloured = [...sums.values()].sort((a, b) => b - a).slice(0, PALETTE.length);
        if (sum(coloured) >= 0.85 * sum(held)) break;
    }
    return depth;
}

const moduleDepth = data.timeline ? chooseModuleDepth() : 0;
const GROUPINGS = {
    module: holder => moduleOf(holder).split(".").slice(0, moduleDepth).join(".") || "no module known",
    line: holder => lineOf(holder) || "no line known",
    kind: holder => holder.kind,
};

// The largest groups, each with its name, its colour and its bytes at each point.
function groupHolders(by) {
    const {holders, points, peak} = data.timeline;
    const groups = new Map();
    const groupOf = holders.map(holder => {
        const name = holder ? GROUPINGS[by](holder) : REST;
        if (!groups.has(name)) groups.set(name, {name, bytes: points.map(() => 0), colour: REST_COLOUR});
        return groups.get(name);
    });
    walk(points.length, (held, point) => held.forEach((bytes, holder) => groupOf[holder].bytes[point] += bytes));
    for (const group of groups.values()) group.most = highest(group.bytes);
    const weight = group => group.bytes[peak] + sum(group.bytes) / points.length;
    const named = [...groups.values()].filter(group => group.most && group.name !== REST)
        .sort((a, b) => weight(b) - weight(a)).slice(0, PALETTE.length);
    named.forEach((group, i) => group.colour = by === "kind" && KIND_COLOURS[group.name] || PALETTE[i]);
    // What stays level lies lowest, so that the layers above it keep their shapes.
    const steadiness = group => sum(group.bytes) / group.most;
    named.sort((a, b) => steadiness(b) - steadiness(a));
    const rest = points.map((point, i) => point.tensor_bytes - sum(named.map(group => group.bytes[i])));
    return {layers: [...named, {name: REST, colour: REST_COLOUR, bytes: rest}],
            colourOf: holder => groupOf[holder].colour};
}

function describeHolder(index) {
    const holder = data.timeline.holders[index];
    return holder ? [holder.type, holder.module, lineOf(holder)].filter(Boolean).join(", ") || holder.kind : REST;
}

function describePoint(index) {
    const {points, peak, failure} = data.timeline, point = points[index];
    const when = index === failure ? "the failure" : index === peak ? "the peak" : `event ${point.event}`;
    const step = points[points.length - 1].step ? ` in step ${point.step}` : "";
    const asker = point.asker > 0 ? ` The request: ${describeHolder(point.asker)}.` : "";
    return `At ${when}${step}, tensors hold ${size(point.tensor_bytes)} of ${size(point.reserved_bytes)} reserved.${asker}`;
}

function listHolders(parent, point, colourOf) {
    const rows = new Map();
    walk(point).forEach((bytes, index) => {
        if (!bytes) return;
        const holder = data.timeline.holders[index];
        const cells = holder ? [lineOf(holder) || "not known", moduleOf(holder), holder.type || "", holder.kind] : [REST, "", "", ""];
        const key = JSON.stringify(cells);
        if (!rows.has(key)) rows.set(key, {cells, colour: colourOf(index), bytes: 0});
        rows.get(key).bytes += bytes;
    });
    const sorted = [...rows.values()].sort((a, b) => b.bytes - a.bytes);
    const hidden = sorted.splice(MOST_HOLDERS_SHOWN);
    if (hidden.length)
        sorted.push({cells: [`${hidden.length} more`, "", "", ""], bytes: sum(hidden.map(row => row.bytes))});
    parent.replaceChildren();
    add(parent, "p", {id: "moment"}, describePoint(point));
    const table = add(parent, "table", {id: "holders"}), head = add(table, "tr");
    for (const title of ["", "Line", "Module", "Operator", "Kind"]) add(head, "th", {}, title);
    add(head, "th", {class: "number"}, "Holds");
    for (const {cells, colour, bytes} of sorted) {
        const row = add(table, "tr");
        add(add(row, "td", {class: "legend"}), "i").style.background = colour || "none";
        for (const cell of cells) add(row, "td", {}, cell);
        add(row, "td", {class: "number"}, size(bytes));
    }
}

function plotLayers(parent, title, groups) {
    const {points, failure} = data.timeline;
    const cache = points.map(point => Math.max(0, point.reserved_bytes - point.tensor_bytes));
    const layers = [
        {name: "context", colour: KIND_COLOURS.context, bytes: points.map(() => data.peak.context_bytes || 0)},
        ...groups,
        {name: CACHE, colour: CACHE_COLOUR, bytes: cache},
    ].filter(layer => layer.bytes.some(Boolean));
    const top = highest(points.map((_, i) => sum(layers.map(layer => layer.bytes[i]))));
    parent.replaceChildren();
    const plot = chart(parent, title, "event", points.map(point => point.event), Math.max(limit, top) * 1.05, size, 380);
    stack(plot, layers.map(layer => [layer.bytes, layer.colour]));
    markLimit(plot);
    if (failure >= 0) markFailure(plot, failure, `fails: ${describeHolder(points[failure].asker)}`);
    addLegend(parent, layers.map(layer => [layer.name, layer.colour]));
    return plot;
}

// Calls `choose` with a point that is clicked, or reached by the arrow keys from `current()`.
function followReader({svg}, current, choose) {
    const count = data.timeline.points.length;
    const chooseNearest = point => choose(Math.max(0, Math.min(count - 1, point)));
    svg.setAttribute("tabindex", 0);
    svg.onclick = event => {
        const box = svg.getBoundingClientRect(), x = (event.clientX - box.left) * WIDTH / box.width;
        chooseNearest(Math.floor((x - LEFT) * count / (WIDTH - LEFT - RIGHT)));
    };
    svg.onkeydown = event => {
        if (event.key === "ArrowLeft") chooseNearest(current() - 1);
        if (event.key === "ArrowRight") chooseNearest(current() + 1);
    };
}

function drawTimeline() {
    const {gpu, peak, failure, holders} = data.timeline;
    const title = `Memory over time on GPU ${gpu}`;
    add(charts, "h2", {}, title);
    const choices = add(charts, "p", {}, "Click to see who holds it. Stack by ");
    const [area, table, segments] = ["timeline", "held", "segments"].map(id => add(charts, "div", {id}));
    let point = failure >= 0 ? failure : peak;

    function stackBy(by) {
        for (const button of choices.children) button.setAttribute("aria-pressed", button.textContent === by);
        const {layers, colourOf} = groupHolders(by);
        const plot = plotLayers(area, title, layers);
        const cursor = add(plot.svg, "line", {y1: TOP, y2: plot.y(0), class: "cursor"});
        function choose(chosen) {
            point = chosen;
            for (const end of ["x1", "x2"]) cursor.setAttribute(end, plot.x(point + 0.5));
            listHolders(table, point, colourOf);
        }
        followReader(plot, () => point, choose);
        choose(point);
        drawSegments(segments, colourOf);
    }
    for (const by of Object.keys(GROUPINGS)) add(choices, "button", {id: `by-${by}`}, by).onclick = () => stackBy(by);
    const lines = new Set(holders.filter(Boolean).map(lineOf));
    stackBy(lines.size > 4 ? "line" : "module"); // a few lines, as with a Trainer, tell little
}
