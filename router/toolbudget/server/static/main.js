import { call, cancelAll, useKey } from "./api.js";
import { $, el, reporting } from "./dom.js";
import { showRoute } from "./route.js";
import { showTokens } from "./tokens.js";
import { showUsage } from "./usage.js";

const VIEWS = { route: showRoute, tokens: showTokens, usage: showUsage };

async function show() {
  const name = Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "route";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const hasTools = $("registry").options.length > 0;
  for (const other in VIEWS) $(`${other}-view`).hidden = other !== name || !(hasTools || name === "usage");
  $("empty").hidden = hasTools || name === "usage" || !$("sign-in").hidden;
  if (!$(`${name}-view`).hidden) await VIEWS[name]();
}

async function start() {
  const { registries } = await call("registries", "v1/registries");
  $("sign-in").hidden = true;
  const options = registries.map(({ name }) => el("option", name === "default" ? { selected: "" } : {}, name));
  $("registry").replaceChildren(...options);
  $("registry-choice").hidden = !options.length;
  if (!options.length) setTimeout(reporting(start), 2000); // one may be being indexed
  await show();
}

addEventListener("hashchange", reporting(show));
$("registry").addEventListener("change", reporting(() => {
  cancelAll();
  $("answer").hidden = true;
  return show();
}));
$("sign-in").addEventListener("submit", reporting(() => {
  useKey($("key").value.trim());
  return start();
}));
reporting(start)();
