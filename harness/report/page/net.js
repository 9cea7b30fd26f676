// The charts of a net's run, of iterations and of a search.
function bytesOfKind(op, kind) {
    const context = data.peak.context_bytes;
    if (kind === "context") return context;
    if (kind === "rounding and cache") return Math.max(0, op.device_bytes - op.tensor_bytes - context);
    return op.kinds[kind] || 0;
}

function drawOperators() {
    const gpu = data.failure ? data.failure.gpu : data.peak.gpu;
    const ops = (data.whole_net_ops || data.ops).filter(op => op.gpu === gpu);
    const top = Math.max(limit, highest(ops.map(op => op.device_bytes))) * 1.05;
    const room = data.failure ? ", if the card had room" : "";
    const plot = titledChart(`Memory after each operator on GPU ${gpu}${room}`, "operator",
                             ops.map(op => op.index), top, size, 380);
    const kinds = Object.entries(KIND_COLOURS).filter(([kind]) => ops.some(op => bytesOfKind(op, kind)));
    stack(plot, kinds.map(([kind, colour]) => [ops.map(op => bytesOfKind(op, kind)), colour]));
    markLimit(plot);
    addLegend(charts, kinds);
    const failed = data.failure ? ops.findIndex(op => op.index === data.failure.op) : -1;
    if (failed >= 0) markFailure(plot, failed, `fails: ${data.failure.type} \u2192 ${data.failure.output}`);
}

function drawIterations() {
    const peaks = data.iterations.map(iteration => iteration.device_bytes);
    const plot = titledChart("Peak of each iteration", "iteration", peaks.map((_, i) => i),
                             Math.max(limit, highest(peaks)) * 1.05, size, 200);
    fill(plot, peaks, KIND_COLOURS.parameter);
    markLimit(plot);
}

function drawFrontier() {
    const byScale = data.max_scale !== null;
    const values = data.frontier.map(point => (byScale ? point.max_scale : point.device_bytes) || 0);
    const plot = titledChart(byScale ? "Largest scale for each batch" : "Memory for each batch", "batch",
                             data.frontier.map(point => point.batch), highest(values) * 1.1,
                             byScale ? String : size, 260);
    fill(plot, values, KIND_COLOURS.parameter);
}

function drawSweep() {
    const values = data.sweep.map(point => point.value);
    const bytes = data.sweep.map(point => point.device_bytes);
    const memory = titledChart(`Memory for each ${data.sweep_over}`, data.sweep_over, values,
                               Math.max(limit, highest(bytes)) * 1.05, size, 260);
    fill(memory, bytes, KIND_COLOURS.parameter);
    markLimit(memory);
    const seconds = data.sweep.map(point => point.seconds || 0);
    if (!highest(seconds)) return;
    const time = titledChart(`Time for each ${data.sweep_over}`, data.sweep_over, values,
                             highest(seconds) * 1.05, milliseconds, 200);
    fill(time, seconds, KIND_COLOURS.activation);
}

function milliseconds(seconds) {
    return seconds === "" ? "" : `${(seconds * 1000).toFixed(3)} ms`;
}
