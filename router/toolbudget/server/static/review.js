// One tool's findings, and its trim: as a diff, and to take away.

import { address, go } from "./address.js";
import { call, inRegistry } from "./api.js";
import { diffNodes, textAfter } from "./diff.js";
import { $, badge, count, el, percent, reporting } from "./dom.js";

/** The tool is counted for `model`, or else for the one that the address names. */
export const reviewing = (id, model) => () => go({ tool: id, ...(model && { model }) });

/** With the `level` at which the tool is sent, the dialog opens on the same count. */
export function toolLink(id, model, level) {
  const onclick = () => {
    if ([...$("level").options].some(({ value }) => value === level)) $("level").value = level;
    reviewing(id, model)();
  };
  return el("button", { type: "button", class: "tool", onclick }, id);
}

export async function showReview() {
  const { tool: id, model = "" } = address();
  if (!id) return $("review").close();
  const query = new URLSearchParams({ level: $("level").value, model });
  const review = await call("review", inRegistry(`findings/${encodeURIComponent(id)}?${query}`)).catch((error) => {
    if (error.name !== "AbortError") $("review").close(); // it would cover the message
    throw error;
  });
  if (id !== address().tool) return;
  $("review-title").textContent = id;
  $("findings").replaceChildren(...(review.findings.length ? review.findings.map(findingRow) : [el("li", {}, "None.")]));
  drawTrim(review);
  offerDownload(`${id.replace(/[^\w.-]+/g, "_")}.json`, textAfter(review.diff));
  if (!$("review").open) $("review").showModal();
}

// A finding's `tokens_saved` is left out: most rules count it as JSON, which is not what the model bills.
function findingRow({ severity, rule, message, path, fix }) {
  const note = [path, fix].filter(Boolean).join(" · ");
  return el("li", {}, badge(severity), " ", el("code", {}, rule), ` ${message}`, el("p", { class: "note" }, note));
}

function drawTrim({ model, before, after, diff }) {
  const saving = after < before ? `${percent(1 - after / before)} saved` : "nothing saved";
  const isChanged = diff.some(([change]) => change !== "same");
  $("trim-title").textContent = `Trim: ${count(before)} → ${count(after)} tokens for ${model}, ${saving}`;
  $("trim-note").textContent = !isChanged
    ? "This level leaves the tool as it is."
    : `Struck text is removed, and underlined text is added.${after < before ? "" : ` It does not lower what ${model} bills.`}`;
  $("diff").replaceChildren(...diffNodes(diff));
  $("trimmed").textContent = textAfter(diff);
  $("copied").textContent = "";
}

function offerDownload(name, text) {
  URL.revokeObjectURL($("download").href);
  $("download").href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  $("download").download = name;
}

async function copy() {
  try {
    await navigator.clipboard.writeText($("trimmed").textContent);
    $("copied").textContent = "Copied.";
  } catch {
    // Browsers keep the clipboard from a page that is served over plain HTTP.
    $("trimmed").closest("details").open = true;
    getSelection().selectAllChildren($("trimmed"));
    $("copied").textContent = "The browser would not copy it, so it is selected below for you to copy.";
  }
}

$("copy").addEventListener("click", copy);
$("level").addEventListener("change", reporting(showReview));
$("review").addEventListener("cancel", () => go({ tool: null }));
$("review").querySelector("form").addEventListener("submit", () => go({ tool: null }));
