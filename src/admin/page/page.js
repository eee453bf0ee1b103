// Polls /status and draws it. The daemon has reached every verdict, and none is made here.
// Whatever comes from it is set as text, never as markup.
"use strict";

const POLL_MS = 2000;
const TIMEOUT_MS = 4000;
const FEW_UPSTREAMS = 4; // which need no filter or index
const NONE = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const perSecond = (rate) => `${compact.format(rate)}/s`;
const times = (ratio) => `${ratio.toFixed(2)}×`;
const duration = (ms) =>
  ms < 1000 ? `${compact.format(ms)} ms` : ago(Number((ms / 1000).toPrecision(3)));
// Rounded down, so that 100% means that nothing failed.
const percent = (ratio) => `${Math.floor(ratio * 1000 + 1e-6) / 10}%`;
const shown = (value, format) => (value === null ? NONE : format(value));
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const whole = (count) => count.toLocaleString("en");
const mebibytes = (bytes) => whole(Math.round((bytes * 10) / 2 ** 20) / 10);

const EVENTS = {
  started: ["idle", "Started"],
  reloaded: ["ok", "Reloaded"],
  "reload-failed": ["strained", "Reload failed"],
  "restart-needed": ["strained", "Restart needed"],
  "store-failed": ["strained", "Store error"],
  refused: ["strained", "Refused"],
};

// What lasts from one drawing to the next.
const cards = new Map(); // by the upstream's name
let latest = null; // /status
let restarted = false; // since the page was opened

const CHARTS = [
  {
    label: "Requests (red: failed)",
    format: perSecond,
    value: (step) => step.requests / step.seconds,
    failed: (step) => step.failed / step.seconds,
  },
  { label: "Retries", format: perSecond, value: (step) => step.retries / step.seconds },
  { label: "Success after retry", format: perSecond, value: (step) => step.saved / step.seconds },
  {
    label: "Amplification",
    format: times,
    value: (step) => (step.requests > 0 ? step.attempts / step.requests : null),
    leastTop: 2,
  },
  { label: "p99 latency", format: duration, value: (step) => step.p99 },
];

const select = (selector) => document.querySelector(selector);
const clone = (id) => select(id).content.firstElementChild.cloneNode(true);

// An unchanged text is left alone, so that it stays selected and is not read aloud again.
function fill(root, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const element = root.querySelector(selector);
    if (element.textContent !== text) {
      element.textContent = text;
    }
  }
}

function drawList(parent, template, items, draw) {
  while (parent.children.length > items.length) {
    parent.lastElementChild.remove();
  }
  items.forEach((item, i) => draw(parent.children[i] || parent.appendChild(clone(template)), item));
}

function ago(seconds) {
  if (seconds < 120) {
    return `${Math.max(0, seconds)}\u00a0s`;
  }
  return seconds < 7200
    ? `${Math.round(seconds / 60)}\u00a0min`
    : `${Math.round(seconds / 3600)}\u00a0h`;
}

function clock(seconds) {
  const moment = new Date(seconds * 1000);
  const today = moment.toDateString() === new Date().toDateString();
  const day = today ? {} : { month: "short", day: "numeric" };
  return moment.toLocaleTimeString([], { ...day, hourCycle: "h23" });
}

const since = (time) => (latest.time - time < 2 ? "now" : `${ago(latest.time - time)} ago`);
const until = (seconds) => `until ${clock(seconds)}, ${ago(seconds - latest.time)} from now`;
const cardId = (name) => `upstream-${encodeURIComponent(name)}`;

function linkName(root, name) {
  fill(root, { ".name": name });
  root.querySelector(".name").href = `#${cardId(name)}`;
}

// ---- Charts ----

// The last row is still filling, and is left out until it is long enough to give a steady rate.
function readSteps(rows, history) {
  const steps = rows.map(([requests, attempts, retries, saved, failed, p99], i) => {
    const seconds = i < rows.length - 1 ? history.step_seconds : history.last_step_seconds;
    return { requests, attempts, retries, saved, failed, p99, seconds: Math.max(seconds, 1) };
  });
  return steps.length > 1 && history.last_step_seconds < 1 ? steps.slice(0, -1) : steps;
}

// The stretches between gaps, as [x, y] points in a 100 by 100 box with the newest at the right.
function runsOf(values, top, width) {
  const runs = [[]];
  values.forEach((value, i) => {
    if (value === null) {
      runs.push([]);
    } else {
      const x = 100 - ((values.length - 1 - i) * 100) / (width - 1);
      runs[runs.length - 1].push([x.toFixed(1), (100 - (value * 100) / top).toFixed(1)]);
    }
  });
  return runs.filter((run) => run.length > 0);
}

const linePath = (run) => `M${run[0]}L${run.join(" ")}`;
const areaPath = (run) => `${linePath(run)}V100H${run[0][0]}Z`;

function drawChart(figure, chart, steps, history) {
  const values = steps.map(chart.value);
  const peak = Math.max(0, ...values);
  const top = Math.max(peak * 1.1, chart.leastTop || 0) || 1;
  const draw = (selector, series, path) => {
    const outline = runsOf(series, top, history.steps).map(path).join("");
    figure.querySelector(selector).setAttribute("d", outline);
  };
  draw(".line", values, linePath);
  draw(".area", values, areaPath);
  draw(".failed", chart.failed ? steps.map(chart.failed) : [], areaPath);

  const peakText = `peak ${chart.format(peak)}`;
  figure.querySelector("svg").setAttribute("aria-label", `${chart.label}, ${peakText}`);
  fill(figure, {
    ".label": chart.label,
    ".value": shown(values[values.length - 1], chart.format),
    ".span": `−${ago(history.steps * history.step_seconds)}`,
    ".peak": peakText,
  });
}

// ---- An upstream's card ----

function breakerText({ breaker, breaker_wait_ms: waitMs, forced }) {
  if (forced !== null) {
    return `forced ${forced.state}`;
  }
  return breaker === "open" ? `open, probe in ${ago(Math.ceil(waitMs / 1000))}` : breaker || NONE;
}

function overrideText({ forced, faults }) {
  const texts = forced ? [`The breaker is forced ${forced.state} ${until(forced.until)}.`] : [];
  if (faults !== null) {
    const { share, status, delay_ms: delayMs, reset } = faults;
    const what = reset ? "a reset" : status || `a delay of ${duration(delayMs)}`;
    const end = faults.until === null ? "from the config" : until(faults.until);
    texts.push(`Faults are on: ${percent(share)} of attempts get ${what}, ${end}.`);
  }
  return texts.join(" ");
}

function scopesText(breakers) {
  if (breakers === null) {
    return "";
  }
  if (breakers.upstream !== "closed") {
    return "for the whole upstream";
  }
  const { routes, callers, flows } = breakers;
  const parts = Object.entries({ route: routes, caller: callers, "caller–route pair": flows })
    .filter(([, count]) => count > 0)
    .map(([noun, count]) => plural(count, noun));
  return parts.length > 0 ? `for ${parts.join(", ")}` : "";
}

function limitText({ limit, limit_source: source }) {
  return limit === null ? "no limit" : `limit ${limit}, ${source}`;
}

function drawReplica(item, { name, state, healthy, active }) {
  item.className = healthy ? "ok" : "failing";
  fill(item, {
    ".replica": name,
    ".state": state.replaceAll("-", " "),
    ".active": `${active} in flight`,
  });
}

function countsText(counts) {
  const commonest = Object.entries(counts).sort((a, b) => b[1] - a[1]);
  return commonest.map(([name, count]) => `${name} (${compact.format(count)})`).join(", ");
}

function drawMinute(card, minute) {
  const { requests, failed, abandoned, fallbacks, causes, retry_reasons: reasons } = minute;
  const gaveUp = abandoned > 0 ? ` (${whole(abandoned)} gave up)` : "";
  const named = causes.map(({ name, count }) => `${name}\u00a0(${compact.format(count)})`);
  fill(card, {
    ".success": shown(minute.success_rate, percent),
    ".counts": requests > 0 ? `of ${plural(requests, "request")}` : "",
    ".fallbacks": fallbacks > 0 ? `${compact.format(fallbacks)} went to the fallback` : "",
    ".failures": whole(failed) + gaveUp,
    ".causes": named.join(", "),
    ".retried": minute.retries > 0 ? `retried: ${countsText(reasons)}` : "",
  });
}

function drawUpstream(card, upstream, status) {
  const { tokens, burst, ratio, holds, held, replicas, overdue, cause } = upstream;
  const { breaker_pause_ms: pauseMs, hedge_after_ms: hedgeMs } = upstream;
  const current = cause !== null && upstream.health !== "recovering";
  card.className = upstream.health;
  linkName(card, upstream.name);
  drawMinute(card, upstream.last_minute);
  fill(card, {
    ".health": upstream.health,
    ".cause": current ? cause.text : "",
    ".summary": upstream.summary,
    ".override": overrideText(upstream),
    ".breaker": breakerText(upstream),
    ".scopes": scopesText(upstream.breakers),
    ".pause": pauseMs === null ? "" : `pauses up to ${duration(pauseMs)}`,
    ".tokens": shown(tokens, () => `${Math.floor(tokens)} of ${burst}`),
    ".ratio": ratio === null ? "" : `a success earns ${ratio}`,
    ".hedge": hedgeMs === null ? "" : `a hedge after ${duration(hedgeMs)}`,
    ".grpc-calls": countsText(upstream.grpc_calls),
    ".load": `${upstream.active} / ${upstream.waiting}`,
    ".overdue": overdue > 0 ? `${overdue} overdue` : "",
    ".limit": limitText(upstream),
    ".holds": holds > 0 ? `${held} held, in ${plural(holds, "hold")}` : "",
  });
  card.querySelector(".grpc").hidden = Object.keys(upstream.grpc_calls).length === 0;
  const scale = { max: burst, optimum: burst, low: burst / 5 };
  Object.assign(card.querySelector("meter"), scale, { hidden: tokens === null, value: tokens });

  // A lone replica is never set aside, and its load is the upstream's.
  const several = replicas.length > 1 ? replicas : [];
  drawList(card.querySelector(".replicas"), "#replica", several, drawReplica);

  const steps = readSteps(upstream.history, status.history);
  const charts = steps.length > 0 ? CHARTS : [];
  drawList(card.querySelector(".charts"), "#chart", charts, (figure, chart) =>
    drawChart(figure, chart, steps, status.history)
  );
}

// ---- The list of cards ----

const isCalm = (health) => health === "ok" || health === "idle";

function isBeingRead(element) {
  const selection = getSelection();
  return (
    scrollY > 0 ||
    element.matches(":hover, :focus-within") ||
    (!selection.isCollapsed && element.contains(selection.anchorNode))
  );
}

function sortCards() {
  select("#upstreams").append(...latest.upstreams.map(({ name }) => cards.get(name)));
}

function areInPlace(upstreams) {
  const placed = [...select("#upstreams").children];
  return upstreams.every(({ name }, i) => cards.get(name) === placed[i]);
}

// A card keeps its place while someone may be reading, and a button then offers the new order.
function drawCards(status) {
  const list = select("#upstreams");
  const names = new Set(status.upstreams.map(({ name }) => name));
  for (const [name, card] of cards) {
    if (!names.has(name)) {
      card.remove();
      cards.delete(name);
    }
  }
  for (const upstream of status.upstreams) {
    if (!cards.has(upstream.name)) {
      const card = Object.assign(clone("#upstream"), { id: cardId(upstream.name) });
      cards.set(upstream.name, list.appendChild(card));
    }
    drawUpstream(cards.get(upstream.name), upstream, status);
  }
  if (!areInPlace(status.upstreams) && !isBeingRead(list)) {
    sortCards();
  }
  select("#sort").hidden = areInPlace(status.upstreams.filter(({ health }) => !isCalm(health)));
}

function drawChip(item, { name, health }) {
  item.className = health;
  linkName(item, name);
  fill(item, { ".state": isCalm(health) ? "" : health });
}

function applyFilter() {
  const words = select("#filter").value.toLowerCase().split(/\s+/);
  const matching = latest.upstreams.filter(({ name, health, cause }) => {
    const text = `${name} ${health} ${cause ? cause.name : ""}`.toLowerCase();
    cards.get(name).hidden = !words.every((word) => text.includes(word));
    return !cards.get(name).hidden;
  });
  const total = latest.upstreams.length;
  select("#finder").hidden = total <= FEW_UPSTREAMS && matching.length === total;
  const part = matching.length < total ? `${matching.length} of ` : "";
  fill(document, { "#matches": part + plural(total, "upstream") });
  if (!select("#index").matches(":hover")) {
    drawList(select("#index"), "#chip", matching, drawChip);
  }
}

// ---- The process ----

function drawHeadline({ health, upstream, text, detail }) {
  const name = upstream || "";
  select("#verdict").className = `banner ${health}`;
  linkName(select("#headline"), name);
  select("#headline .name").hidden = name === "";
  fill(document, {
    "#headline .text": text.slice(name.length),
    "#detail": detail,
    title: `${text} – retryd`,
  });
}

function drawNotice(item, { kind, health, text, detail }) {
  // Only a page that was open before can know that a start was a restart.
  const restart = kind === "started" && restarted;
  item.className = `${restart ? "strained" : health} ${kind}`;
  fill(item, {
    ".text": `${restart ? text.replace("started", "restarted") : text}.`,
    ".detail": detail,
  });
}

function drawListener(item, { upstream, command }) {
  fill(item, { ".role": upstream || "Forward proxy", ".command": command });
}

function drawStore({ store, outbox }) {
  select("#outbox").hidden = store === null;
  if (store !== null) {
    fill(select("#outbox"), {
      ".pending": whole(outbox.pending),
      ".oldest": outbox.pending > 0 ? `${ago(outbox.oldest_age_seconds)} old` : NONE,
      ".disabled": whole(outbox.disabled_endpoints),
      ".delivered": whole(outbox.delivered),
      ".undelivered": `${whole(outbox.failed)} failed`,
      ".size": `${mebibytes(store.bytes)} of ${mebibytes(store.max_bytes)} MiB`,
      ".errors": plural(store.errors, "error"),
    });
  }
}

function drawIncident(item, { upstream, health, ongoing, first, last, failed, overdue, causes }) {
  const counts = [failed > 0 && `${whole(failed)} failed`, overdue > 0 && `${whole(overdue)} hung`];
  const span = `${clock(first)} to ${ongoing ? "now" : clock(last)}`;
  item.className = ongoing ? health : "";
  linkName(item, upstream);
  fill(item, {
    ".state": ongoing ? health : `was ${health}`,
    ".when": since(last),
    ".extent": `${span}; ${counts.filter(Boolean).join(", ")}`,
    ".why": causes.length > 0 ? causes[0].text : "Requests get no answer.",
  });
}

function drawEvent(item, { kind, status, text, count, last }) {
  const [tone, title] = EVENTS[kind];
  item.className = tone;
  fill(item, {
    ".state": status === null ? title : `${title} ${whole(count)} with ${status}`,
    ".when": clock(last),
    ".why": text,
  });
}

function drawStop(item, stop) {
  const span = stop.last > stop.first ? ` over ${ago(stop.last - stop.first)}` : "";
  const code = stop.grpc ? `grpc-${stop.grpc}` : stop.status;
  const status = code ? `, status ${code}` : "";
  linkName(item, stop.upstream);
  fill(item, {
    ".reason": stop.reason,
    ".when": since(stop.last),
    ".extent": `${plural(stop.count, "request")}${span}${status}`,
    ".advice": stop.advice,
  });
}

const startOf = ({ pid, events }) => `${pid} ${events.find(({ kind }) => kind === "started").last}`;
const isIdle = (status) => status.upstreams.every(({ health }) => health === "idle");

function drawStatus(status) {
  const before = latest;
  latest = status;
  restarted = restarted || (before !== null && startOf(before) !== startOf(status));
  if (before === null || isIdle(before) !== isIdle(status)) {
    select("#connect").open = isIdle(status);
  }
  drawHeadline(status.headline);
  fill(document, { "#version": status.version, "#updated": `Updated ${clock(status.time)}` });
  const notices = status.notices.filter(({ text }) => text !== status.headline.text);
  drawList(select("#notices"), "#notice", notices, drawNotice);
  drawList(select("#listeners"), "#listener", status.listeners, drawListener);
  drawStore(status);
  drawCards(status);
  applyFilter();
  drawList(select("#incidents"), "#incident", status.incidents, drawIncident);
  drawList(select("#events"), "#event", status.events, drawEvent);
  drawList(select("#stops"), "#stop", status.stops, drawStop);
  // The card that a link names was not there when the browser looked for it.
  const linked = before === null && document.getElementById(location.hash.slice(1));
  if (linked) {
    linked.scrollIntoView();
  }
}

function drawSilence() {
  const detail = latest === null ? "" : `The figures below are from ${clock(latest.time)}.`;
  drawHeadline({ health: "failing", text: "retryd is not answering", detail });
}

// ---- The reader, and the daemon ----

// The newer clipboard API is not there on a plain HTTP address other than localhost.
function copyCommand(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), POLL_MS);
}

function onClick({ target }) {
  const card = target.matches("a.name") && cards.get(target.textContent);
  if (card && card.hidden) {
    select("#filter").value = "";
    applyFilter();
  } else if (target.matches("#listeners button")) {
    copyCommand(target);
  } else if (target.id === "sort") {
    sortCards();
    target.hidden = true;
    scrollTo(0, 0);
  }
}

async function fetchStatus() {
  const response = await fetch("status", { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) {
    throw new Error(`status ${response.status}`);
  }
  return response.json();
}

async function poll() {
  const status = await fetchStatus().catch(() => null);
  setTimeout(poll, POLL_MS);
  document.body.classList.toggle("stale", status === null);
  if (status === null) {
    drawSilence();
  } else {
    drawStatus(status);
  }
}

document.addEventListener("click", onClick);
select("#filter").addEventListener("input", applyFilter);
poll();
