// Building the page. A string only ever becomes a text node or an attribute's value, never markup.

export const $ = (id) => document.getElementById(id);

function fill(node, { style = {}, onclick, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  if (onclick) node.addEventListener("click", onclick);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const count = (number) => Math.round(number).toLocaleString("en");

export const percent = (share) => `${Number((share * 100).toFixed(share < 0.01 ? 2 : 1))}%`;

export const badge = (kind, text = kind) => el("span", { class: `badge ${kind}` }, text);

export const figure = (name, value, ...note) =>
  el("div", {}, el("dt", {}, name), el("dd", { class: "value" }, value), el("dd", { class: "note" }, ...note));

/** An event handler that shows its failure on the page. */
export const reporting = (action) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  $("error").hidden = true;
  try {
    await action(event);
  } catch (error) {
    if (error.name === "AbortError") return;
    $("error").textContent = error.message;
    $("error").hidden = false;
  }
};
