// The alerts, each section's share of the window over time, and how often tools were ready.

import { call, hasKey, registry } from "./api.js";
import { chart, dateAndTime, spanOf } from "./chart.js";
import { $, badge, count, el, figure, percent } from "./dom.js";

const ALERT_ABOVE = 1.2;
// A whole log may be too large to send, and a writer that was stopped leaves half a line.
const LATEST_RECORDS = "tail -n 3000 toolbudget-usage.jsonl | grep '}$'";
let drawn = "";

export async function showUsage() {
  const path = `v1/usage?registry=${encodeURIComponent(registry())}`;
  const report = await call("usage", path);
  const command = `${LATEST_RECORDS} | curl '${new URL(path, location)}' --json @-${hasKey() ? ' -H "Authorization: Bearer $TOOLBUDGET_API_KEY"' : ""}`;
  const latest = JSON.stringify([command, report]);
  if (latest === drawn) return; // drawing again at each poll would drop what the reader has selected
  drawn = latest;
  $("usage-command").textContent = command;
  $("usage-key-note").hidden = !hasKey();
  $("no-usage").hidden = Boolean(report.requests || report.tool_use);
  $("alerts").replaceChildren(...notices(report));
  $("usage-figures").replaceChildren(...($("no-usage").hidden ? [...requestFigures(report), ...toolFigures(report)] : []));
  const span = spanOf([...report.series, ...report.ready_series]);
  const sections = report.series.length ? report.sections.filter((section) => section.band) : [];
  $("charts").replaceChildren(
    ...sections.map((section) => sectionChart(section, report, span)),
    ...(report.ready_series.length ? [readyChart(report, span)] : []),
  );
  $("chart-key").hidden = !sections.length;
  $("usage-span").textContent = $("charts").hasChildNodes() ? `From ${span.map(dateAndTime).join(" to ")}, in your time zone.` : "";
}

function notices({ alerts, requests, without_window, unknown_models }) {
  const notice = (kind, text) => el("p", { class: `notice ${kind}` }, text);
  const found = alerts.map(({ active, message }) =>
    active ? notice("error", `Alert: ${message}.`) : notice("warning", `Earlier: ${message}.`),
  );
  if (without_window) {
    const text = `No window is known for ${unknown_models.join(", ")}, so shares and alerts leave out ${count(without_window)} of
      ${count(requests)} requests. Give such records a "window", or describe the model in the service's TOOLBUDGET_MODELS file.`;
    found.push(notice("warning", text));
  }
  return found.length || !requests ? found : [notice("within", "No alerts.")];
}

function requestFigures({ requests, without_window, mean_use, peak_use, window_is_roomy, cache_hit_share, usd_per_1000, priced_requests }) {
  if (!requests) return [];
  const roomy = window_is_roomy && !without_window && ", so a bigger one would not help";
  const priced = priced_requests < requests && `, from the ${count(priced_requests)} with a known price`;
  return [
    figure("Requests", count(requests), "the latest, from all replicas"),
    requests === without_window
      ? figure("Window used", "unknown", "no request has a known window")
      : figure("Window used", percent(mean_use), `mean; peak ${percent(peak_use)}`, roomy),
    figure("Cache hits", percent(cache_hit_share), "of input tokens"),
    ...(usd_per_1000 === null ? [] : [figure("Cost", `$${usd_per_1000.toFixed(2)}`, "per 1,000 requests", priced)]),
  ];
}

function toolFigures({ tool_use }) {
  const ready = tool_use?.first_calls
    ? figure("Tool ready", percent(tool_use.ready_share), `of ${count(tool_use.first_calls)} first calls needed no search`)
    : figure("Tool ready", "unknown", "no record shows a run's first call of a tool");
  if (!tool_use) return [ready];
  const { searches, most_searched, never_used } = tool_use;
  const firstFew = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ", ..." : "");
  const searched = firstFew(most_searched.map((tool) => tool.name));
  return [
    ready,
    figure("Searches", count(searches), searched && `most for ${searched}`),
    figure("Unused tools", count(never_used.length), firstFew(never_used)),
  ];
}

/** The worst that is true of a section, since a mean that is within the band can hide an alert. */
function standing({ status, band }, alert, peak) {
  if (alert) return alert.active ? badge("error", "alerting") : badge("warning", "alerted earlier");
  return status !== "over" && peak > band[1] ? badge("warning", "peaks over") : badge(status);
}

function sectionChart(section, { series, alerts }, span) {
  const { name, share, band } = section;
  const points = series.map(({ time, requests, shares: { [name]: mean }, peaks: { [name]: peak } }) => {
    const title = `${dateAndTime(time)}: mean ${percent(mean)}, peak ${percent(peak)} (requests: ${count(requests)})`;
    return { time, mean, peak, title };
  });
  const [alert, peak] = [alerts.find((one) => one.section === name), Math.max(...points.map((point) => point.peak))];
  const summary = `mean ${percent(share)}, peak ${percent(peak)}, against ${band.map(percent).join(" to ")}`;
  return el(
    "figure",
    { class: alert?.active ? "alerting" : "" },
    el("figcaption", {}, el("b", {}, name), " ", standing(section, alert, peak), el("p", { class: "note" }, summary)),
    chart({ label: `${name}: ${summary}`, points, span, band, limit: band[1] * ALERT_ABOVE }),
  );
}

function readyChart({ ready_series, tool_use }, span) {
  const points = ready_series.map(({ time, first_calls, ready_share: mean }) => {
    return { time, mean, title: `${dateAndTime(time)}: ${percent(mean)} (first calls: ${count(first_calls)})` };
  });
  const summary = `${percent(tool_use.ready_share)} of first calls needed no search`;
  return el(
    "figure",
    {},
    el("figcaption", {}, el("b", {}, "tool ready"), el("p", { class: "note" }, summary)),
    chart({ label: `tool ready: ${summary}`, points, span, most: 1 }),
  );
}
