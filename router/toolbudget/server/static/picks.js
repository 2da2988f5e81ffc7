// One step's picked tools, why each is there, and what they cost.

import { $, badge, count, el, figure, percent } from "./dom.js";
import { toolLink } from "./review.js";

const REASONS = { named: "named in the request", pinned: "pinned", forced: "forced", history: "called earlier" };
const WINDOWS = { model: "its own window", given: "your window", default: "a default window" };
const OVERHEAD = "The provider's own tokens";
const CONTEXT = "(the conversation so far)";

export function drawPicks(step, countedAs, isAssumed) {
  const { cost, selected, left_out, repairs } = step;
  const model = cost.model ?? `${countedAs}, since no model is named`;
  const doubt = isAssumed ? " These are estimates: how it bills tools is not known, so check the name." : "";
  $("basis").textContent = `Counted for ${model}, against ${WINDOWS[cost.window_source]} of ${count(cost.window)} tokens.${doubt}`;
  $("shortfall").textContent = shortfall(step);
  $("shortfall").hidden = !$("shortfall").textContent;
  $("figures").hidden = $("bar").hidden = $("sums").hidden = !selected.length && !$("shortfall").hidden;
  drawFigures(step);
  drawBar(step);
  $("picked").replaceChildren(...selected.map((one) => pickedRow(one, step.query, countedAs)));
  const sums = [cost.overhead && sumRow(OVERHEAD, cost.overhead, "billed once for having tools"), sumRow("Total", cost.tokens)];
  $("sums").replaceChildren(...(selected.length ? sums.filter(Boolean) : []));
  const remarks = [
    ...(selected.length || shortfall(step) ? [] : ["No tools: this turn needs none."]),
    ...left_out.map(({ id, reason }) => `Left out ${id}: ${reason}`),
    ...repairs.map(({ id, message }) => `Repaired ${id}: ${message}`),
  ];
  $("remarks").replaceChildren(...remarks.map((text) => el("li", {}, text)));
}

/** Why the request gets less than it needs, if it does. */
function shortfall({ cost, selected, left_out }) {
  if (!cost.all_tokens) return "This registry has no tools that may be sent, so there is nothing to pick from.";
  if (!left_out.length) return "";
  if (selected.length) return `Some wanted tools were left out: ${left_out.map(({ id }) => id).join(", ")}.`;
  const room = `${percent(cost.band[1])} of the window, which is ${count(Math.floor(cost.band[1] * cost.window))} tokens`;
  return `No tool fits, so the model would get none. Tools may take ${room}. Try a larger “Window”.`;
}

const bandName = ([low, high]) => `the ${percent(low).slice(0, -1)}–${percent(high)} band`;

function drawFigures({ cost, confidence, selected, left_out }) {
  const money = cost.usd_per_1000 === null ? "" : `$${cost.usd_per_1000.toFixed(2)} per 1,000 requests`;
  const status = badge(left_out.length && cost.status !== "over" ? "warning" : cost.status, cost.status);
  $("figures").replaceChildren(
    figure("Tokens", count(cost.tokens), money),
    figure(`Share of ${count(cost.window)}`, percent(cost.share), status, ` ${bandName(cost.band)}`),
    figure("Saved", percent(Math.max(0, cost.saved) / (cost.all_tokens || 1)), `of ${count(cost.all_tokens)} for all tools`),
    figure("Confidence", percent(confidence), selected.length ? "that the next call's tool is here" : "that no tool is needed"),
  );
}

function drawBar({ cost, selected }) {
  const [low, high] = cost.band;
  const along = (share) => `${(100 * share) / Math.max(high * 1.25, cost.share * 1.05)}%`;
  const part = ({ id, tokens }) =>
    el("span", { class: "part", title: `${id}: ${count(tokens)}`, style: { width: along(tokens / cost.window) } });
  const tick = (share) => el("span", { style: { left: along(share) } }, `${percent(share)} · ${count(share * cost.window)}`);
  $("bar").replaceChildren(
    el(
      "div",
      { class: `track is-${cost.status}`, role: "img", "aria-label": `${percent(cost.share)}: ${cost.status} ${bandName(cost.band)}` },
      el("span", { class: "band", style: { left: along(low), width: along(high - low) } }),
      [...selected, { id: OVERHEAD, tokens: cost.overhead }].filter(({ tokens }) => tokens).map(part),
    ),
    el("div", { class: "ticks" }, cost.share < 2 * high && tick(low), tick(high)),
  );
}

const tokensCell = (tokens) => el("span", { class: "number" }, `${count(tokens)} tokens`);

const sumRow = (name, tokens, note) => el("li", {}, el("div", {}, name, note && el("p", { class: "note" }, note)), tokensCell(tokens));

function pickedRow({ id, score, tokens, reason, trim, why }, query, model) {
  const reasons = [
    REASONS[reason],
    ...(why?.links ?? []),
    why && `meaning ${why.meaning.toFixed(2)}`,
    why?.words.length && `shares the words ${why.words.join(", ")}`,
    why?.clause && (why.clause === CONTEXT ? "for the conversation so far" : why.clause.length < query.length - 3 && `for “${why.clause}”`),
    trim !== "none" && `counted after the ${trim} trim`,
  ];
  const meter = el("span", { class: "meter" }, el("span", { style: { width: `${100 * score}%` } }));
  const mark = el("input", { type: "checkbox", value: id, "aria-label": `${id} is a right tool` });
  return el(
    "li",
    {},
    el("div", {}, toolLink(id, model, trim), el("p", { class: "note" }, reasons.filter(Boolean).join(" · "))),
    el("span", { class: "score", title: "The chance that the turn needs it" }, meter, score.toFixed(2)),
    tokensCell(tokens),
    el("label", { class: "inline" }, mark, "Right tool"),
  );
}
