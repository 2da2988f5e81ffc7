// Say which tools a request really needs: those that the model called, or those that the user marks.

import { call } from "./api.js";
import { $, badge, el, reporting } from "./dom.js";
import { toolLink } from "./review.js";

const EARLIER_MESSAGES = 40; // the router reads no more
const saved = new Map(); // the rows sent so far, by their subject; null while one is on its way
let subject = null; // the registry, request and earlier turns that were routed, whatever the form says by now
let calledInTurn = [];
let marked = null; // what the user last marked, and for which subject, since a change to the tools redraws the picks

export const isMissed = ({ id, picked }) => Boolean(id) && !picked;

export function askForFeedback({ registry, messages, steps, counted_as }, step) {
  const earlier = messages.slice(Math.max(0, step.asked_at - EARLIER_MESSAGES), step.asked_at);
  subject = JSON.stringify({ registry, query: step.query, messages: earlier });
  // A row labels the whole request, so one with the missed tool alone would count against the turn's other calls.
  const turn = steps.filter(({ asked_at }) => asked_at === step.asked_at);
  calledInTurn = turn.flatMap(({ called }) => called ?? []).map(({ id }) => id);
  $("reply").hidden = !step.called;
  $("called").replaceChildren(...(step.called?.length ? step.called.map((one) => calledRow(one, counted_as)) : [el("li", {}, "No tool.")]));
  $("save-miss").hidden = !step.called?.some(isMissed);
  drawMarks(marked?.subject === subject ? marked : { ids: [], needsNone: false });
  drawSaved();
}

function drawMarks({ ids, needsNone }) {
  const boxes = [...$("picked").querySelectorAll("input")];
  for (const box of boxes) box.checked = ids.includes(box.value);
  const unlisted = [...ids.filter((id) => !boxes.some(({ value }) => value === id)), ""];
  $("others").replaceChildren(...unlisted.map((id, at) => otherField(at ? "Another right tool" : "A right tool that is not listed", id)));
  $("no-tool").checked = needsNone;
}

function calledRow({ id, name, picked, is_search }, model) {
  if (is_search) return el("li", {}, el("code", {}, name), ", a search for tools");
  if (!id) return el("li", {}, el("code", {}, name), " ", badge("warning", "unknown or ambiguous in this registry"));
  return el("li", {}, toolLink(id, model), " ", picked ? badge("within", "picked") : badge("error", "missed"));
}

const otherField = (name, value = "") => el("label", {}, name, el("input", { value, list: "tool-ids", autocomplete: "off", spellcheck: "false" }));

const marks = () => [...$("picked").querySelectorAll("input"), ...$("others").querySelectorAll("input")];

function describe(row) {
  if (row === undefined) return "Mark every tool that the request needs. Saving stores the request and the turns before it.";
  if (row === null) return "Saving…";
  if (row.needs.length) return `Saved in “${row.registry}”: this request needs ${row.needs.join(" and ")}.`;
  return `Saved in “${row.registry}”: this request needs no tool. The row is exported, but training does not use it.`;
}

function drawSaved(text = describe(saved.get(subject))) {
  const isSaved = saved.has(subject);
  for (const id of ["save", "save-miss", "no-tool"]) $(id).disabled = isSaved;
  for (const mark of marks()) mark.disabled = isSaved || $("no-tool").checked;
  $("undo").hidden = !saved.get(subject);
  $("save-miss").textContent = saved.get(subject) ? "Feedback is saved" : "Save this miss";
  $("saved").textContent = text;
}

/** Sends a row, and then records `outcome` for its subject. Until then, its buttons do nothing. */
async function send(path, row, outcome, text) {
  const [own, before] = [subject, saved.get(subject)];
  const record = (state) => (state ? saved.set(own, state) : saved.delete(own));
  saved.set(own, null);
  drawSaved();
  $("saved").focus(); // the button that had the focus is disabled now
  try {
    await call(null, path, row);
    record(outcome);
    drawSaved(own === subject ? text : undefined);
  } catch (error) {
    record(before);
    drawSaved();
    throw error.code === "SelectionError" ? new Error(`Nothing was changed: ${error.message.replace("rows[0]: ", "")}`) : error;
  }
}

function save(ids) {
  const row = { ...JSON.parse(subject), needs: [...new Set(ids.filter(Boolean))] };
  if (!row.needs.length && !$("no-tool").checked) throw new Error("Mark a right tool, name one, or tick “It needs no tool”.");
  return send("v1/feedback", row, row);
}

const markedIds = () =>
  marks()
    .filter((mark) => mark.checked || mark.type === "text")
    .map((mark) => mark.value.trim())
    .filter(Boolean);

const saveMarks = () => save($("no-tool").checked ? [] : markedIds());

/** The page may have moved since the first click, so the second could land on anything, even Undo. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

$("feedback").addEventListener("click", ignoreSecondClick, { capture: true });
$("feedback").addEventListener("submit", reporting(saveMarks));
$("save-miss").addEventListener("click", reporting(() => save(calledInTurn)));
$("undo").addEventListener("click", reporting(() => send("v1/feedback/undo", saved.get(subject), null, "The feedback was taken back.")));
$("answer").addEventListener("input", () => (marked = { subject, ids: markedIds(), needsNone: $("no-tool").checked }));
$("no-tool").addEventListener("change", () => drawSaved());
$("others").addEventListener("input", () => {
  if (marks().at(-1).value) $("others").append(otherField("Another right tool"));
});
