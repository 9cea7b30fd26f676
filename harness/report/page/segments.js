// The allocator's segments, end to end and wrapped like text, with the blocks that lie in them.
const SEGMENT_ROWS = 12, ROW_HEIGHT = 22, BAR_HEIGHT = 17;

function gapsOf(segment) {
    let end = 0;
    return [...segment.blocks, [segment.bytes, 0]].map(([offset, bytes]) => {
        const gap = offset - end;
        end = offset + bytes;
        return Math.max(0, gap);
    });
}

function describeSegments({listed, unlisted_bytes}) {
    const gaps = listed.flatMap(gapsOf), streams = new Set(listed.map(segment => segment.stream)).size;
    const what = listed.every(segment => segment.expandable) ? "Runs of mapped pages" : "Segments";
    return `${what}: ${listed.length}, of ${size(sum(listed.map(segment => segment.bytes)))} in all` +
           (streams > 1 ? `, on ${streams} streams` : "") +
           `. Free within them (white): ${size(sum(gaps))}; the largest piece is ${size(highest(gaps))}.` +
           (data.timeline.failure >= 0 && data.failure ? ` The request was for ${size(data.failure.requested_bytes)}.` : "") +
           (unlisted_bytes ? ` Another ${size(unlisted_bytes)} of segments is not drawn.` : "");
}

function drawSegments(parent, colourOf) {
    const {segments, failure} = data.timeline;
    const rowBytes = sum(segments.listed.map(segment => segment.bytes)) / SEGMENT_ROWS;
    parent.replaceChildren();
    if (!rowBytes) return;
    const title = `The allocator's segments at the ${failure >= 0 ? "failure" : "peak"}`;
    add(parent, "h2", {}, title);
    add(parent, "p", {}, describeSegments(segments));
    const svg = add(parent, "svg", {viewBox: `-1 -1 ${WIDTH + 2} ${SEGMENT_ROWS * ROW_HEIGHT}`,
                                    role: "img", "aria-label": title});
    function bar(start, bytes, attributes, text) {
        const first = start / rowBytes, last = Math.min((start + bytes) / rowBytes, SEGMENT_ROWS);
        for (let row = Math.floor(first); row < last; row++) {
            const from = Math.max(first - row, 0), to = Math.min(last - row, 1);
            const piece = add(svg, "rect", {x: from * WIDTH, y: row * ROW_HEIGHT, width: (to - from) * WIDTH,
                                            height: BAR_HEIGHT, ...attributes});
            if (text) add(piece, "title", {}, text);
        }
    }
    let start = 0;
    for (const segment of [...segments.listed].sort((a, b) => a.stream - b.stream || b.bytes - a.bytes)) {
        bar(start, segment.bytes, {fill: "#fff"}, `free, in ${size(segment.bytes)} of stream ${segment.stream}`);
        for (const [offset, bytes, holder] of segment.blocks)
            bar(start + offset, bytes, {fill: colourOf(holder)}, `${size(bytes)}: ${describeHolder(holder)}`);
        bar(start, segment.bytes, {class: "segment"});
        start += segment.bytes;
    }
}
