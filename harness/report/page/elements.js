// What every part of the page uses. Names reach the page only through textContent.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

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
const sum = values => values.reduce((a, b) => a + b, 0);
const lineOf = site => site.file ? `${site.file}:${site.line}` : "";

// `entries` has a name and a colour for each.
function addLegend(parent, entries) {
    const legend = add(parent, "p", {class: "legend"});
    for (const [name, colour] of entries) {
        const item = add(legend, "span");
        add(item, "i").style.background = colour;
        item.append(name);
    }
}

// Charts go between the verdict and the tables.
const charts = document.createElement("div");
document.body.insertBefore(charts, document.querySelector("h2"));
