// The table of operators, which can be sorted and filtered.
const MOST_ROWS = 300; // at a time, so that 20,000 operators stay quick

function listOperators() {
    const rows = data.ops.map(op => ({...op, shape: op.shape ? op.shape.join("x") : "", module: op.module || "",
                                      type: op.type || "", output: op.output || "", where: lineOf(op),
                                      kernel: op.kernel || "", seconds: op.seconds ?? ""}));
    const named = data.timeline ? [["module", "Module"], ["where", "Line"]] : [["output", "Output"]];
    const columns = [["index", "#", String], ["type", "Operator"], ...named, ["shape", "Shape"],
                     ["gpu", "GPU", String], ["delta_bytes", "Added", size],
                     ["tensor_bytes", "Total", size], ["device_bytes", "Device", size],
                     ["kernel", "Kernel"], ["seconds", "Time", milliseconds]]
        .filter(([name]) => rows.some(row => row[name] !== ""));
    const failed = row => Boolean(data.failure) && data.failure.op === row.index;
    add(document.body, "h2", {}, "Operators");
    const filter = add(document.body, "input", {type: "search", placeholder: "Filter by type, name, module or line"});
    const label = add(document.body, "label");
    const everything = add(label, "input", {type: "checkbox", id: "everything"});
    label.append("also those that take nothing");
    everything.checked = !data.timeline;
    const count = add(document.body, "span", {id: "count"});
    const table = add(document.body, "table", {id: "operators"});
    const head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
    let key = "index", direction = data.failure ? -1 : 1;
    function show() {
        const wanted = filter.value.toLowerCase();
        const found = rows.filter(row => everything.checked || row.delta_bytes !== 0 || failed(row))
            .filter(row => `${row.type} ${row.output} ${row.module} ${row.where}`.toLowerCase().includes(wanted));
        found.sort((a, b) => direction * ((a[key] > b[key]) - (a[key] < b[key])));
        count.textContent = `${Math.min(found.length, MOST_ROWS)} of ${found.length} shown`;
        body.replaceChildren();
        for (const row of found.slice(0, MOST_ROWS)) {
            const line = add(body, "tr", failed(row) ? {class: "failed"} : {});
            for (const [name, , format] of columns)
                add(line, "td", format ? {class: "number"} : {}, format ? format(row[name]) : row[name]);
        }
    }
    for (const [name, title, format] of columns)
        add(head, "th", format ? {class: "number"} : {}, title).onclick = () => {
            direction = key === name ? -direction : format && format !== String ? -1 : 1;
            key = name;
            show();
        };
    filter.oninput = everything.onchange = show;
    show();
}
