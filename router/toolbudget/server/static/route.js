// Route a conversation, and step through it.

import { call, registry } from "./api.js";
import { isPasted, readConversation } from "./conversation.js";
import { $, badge, el, reporting } from "./dom.js";
import { askForFeedback, isMissed } from "./feedback.js";
import { drawPicks } from "./picks.js";
import { loadToolIds } from "./suggestions.js";

const QUOTED = 160;
let shown = null; // the service's answer, with the `registry` and the `form` that it is for
let latestAsked = null;
let place = 0;
let version = null;

const formState = () => JSON.stringify([...$("ask").querySelectorAll("input, select, textarea")].map((field) => [field.value, field.checked]));

const quote = (text) => `“${text.length > QUOTED ? `${text.slice(0, QUOTED)}…` : text}”`;

const hasMiss = (step) => step.called?.some(isMissed);

export async function showRoute() {
  if (document.activeElement === document.body || document.activeElement === $("key")) $("query").focus();
  const served = await call("version", `v1/registries/${encodeURIComponent(registry())}`);
  const latest = `${served.version} ${served.learned}`;
  if (latest === version) return;
  await loadToolIds();
  version = latest;
  if (shown?.form === formState()) return route(place);
  shown = null; // or undoing the edit would bring back picks from the old tools
  drawFreshness();
}

async function route(keptPlace) {
  const asked = (latestAsked = { registry: registry(), form: formState() });
  const settings = { model: $("model").value.trim() || null, window: $("window").valueAsNumber || null };
  const isLog = isPasted();
  setProgress(true);
  try {
    const answer = await call("route", "v1/replay", { request: readConversation(), registry: asked.registry, ...settings });
    shown = { ...answer, ...asked };
  } catch (error) {
    if (asked !== latestAsked) return; // a later request has taken its place
    forget();
    throw inThePagesWords(error, settings.model);
  }
  setProgress(false);
  drawSteps(shown.steps);
  const firstMiss = isLog ? shown.steps.findIndex(hasMiss) : -1;
  showStep(keptPlace ?? (firstMiss < 0 ? shown.steps.length - 1 : firstMiss));
}

function inThePagesWords(error, model) {
  if (error.code === "UnknownModelError") {
    const name = model ? `“${model}”` : "the logged request's model";
    return new Error(`The window of ${name} is not known. Give its size in “Window”, or choose another name in “Model”.`);
  }
  return error.code === "InputError" && isPasted() ? new Error(`“Logged request” cannot be routed: ${error.message}.`) : error;
}

function setProgress(isRouting) {
  $("routing").hidden = !isRouting;
  drawFreshness();
}

/** An answer to an earlier state of the form is dimmed, and takes no feedback. */
function drawFreshness() {
  const isRouting = !$("routing").hidden;
  const isEdited = Boolean(shown) && shown.form !== formState();
  $("answer").hidden = !shown;
  $("answer").inert = isRouting || isEdited;
  $("edited").hidden = isRouting || !isEdited;
}

function forget() {
  shown = null;
  setProgress(false);
}

function drawSteps(steps) {
  const made = steps.flatMap((step) => step.called ?? []).filter(({ is_search }) => !is_search);
  const calls = made.filter(({ id }) => id);
  $("stepper").hidden = steps.length === 1;
  const notes = [
    calls.length && `The tool was among the picks for ${calls.filter(({ picked }) => picked).length} of ${calls.length} calls.`,
    calls.length < made.length && `Calls of tools that this registry does not know are not counted: ${made.length - calls.length}.`,
  ];
  $("steps-note").textContent = notes.filter(Boolean).join(" ");
  $("steps").replaceChildren(...steps.map(stepRow));
}

function stepRow(step, at, steps) {
  const result = step.last_result ? `the result ${quote(step.last_result)}` : "the last step";
  const cause = step.asked_at === steps[at - 1]?.asked_at ? `After ${result}` : quote(step.query);
  const calls = step.called?.map(({ id, name }) => id ?? name).join(", ");
  const parts = [el("span", { class: "cause" }, `${at + 1}. ${cause}`), calls && el("code", {}, calls), hasMiss(step) && badge("error", "missed")];
  return el("li", {}, el("button", { type: "button", onclick: () => showStep(at) }, parts));
}

function showStep(at) {
  const { steps, counted_as, assumed } = shown;
  place = Math.max(0, Math.min(at, steps.length - 1));
  $("steps-title").textContent = `Step ${place + 1} of ${steps.length}`;
  $("previous-step").ariaDisabled = place === 0;
  $("next-step").ariaDisabled = place === steps.length - 1;
  const rows = [...$("steps").children];
  rows.forEach((row, other) => (row.firstChild.ariaCurrent = other === place ? "step" : null));
  $("steps").scrollTop = rows[place].offsetTop - $("steps").clientHeight / 2;
  $("picked-title").textContent = steps.length > 1 || isPasted() ? `Picked tools for ${quote(steps[place].query)}` : "Picked tools";
  drawPicks(steps[place], counted_as, assumed);
  askForFeedback(shown, steps[place]);
}

addEventListener("registrychange", () => {
  version = null;
  forget();
});
$("ask").addEventListener("submit", reporting(() => route()));
$("ask").addEventListener("input", drawFreshness);
$("previous-step").addEventListener("click", () => showStep(place - 1));
$("next-step").addEventListener("click", () => showStep(place + 1));
