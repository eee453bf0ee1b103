// Polls /status and draws it. Whatever comes from the daemon is set as text, never as markup.
"use strict";

const POLL_MS = 2000;
const TIMEOUT_MS = 4000;
const NONE = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const perSecond = (rate) => `${compact.format(rate)}/s`;
const times = (ratio) => `${ratio.toFixed(2)}×`;
const duration = (ms) =>
  ms < 1000 ? `${compact.format(ms)} ms` : `${compact.format(ms / 1000)} s`;
// Rounded down, so that 100% means that nothing failed.
const percent = (ratio) => `${Math.floor(ratio * 1000 + 1e-6) / 10}%`;
const shown = (value, format) => (value === null ? NONE : format(value));
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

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

function breakerText({ breaker, breaker_wait_ms: waitMs }) {
  return breaker === "open" ? `open, probe in ${ago(Math.ceil(waitMs / 1000))}` : breaker || NONE;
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
  const texts = commonest.map(([name, count]) => `${name} (${compact.format(count)})`);
  return texts.join(", ") || NONE;
}

function drawUpstream(card, upstream, status) {
  const { tokens, burst, ratio, holds, held, replicas } = upstream;
  const { fallbacks } = upstream.last_minute;
  // Behind an open breaker nothing is retried, and what opened it is further back.
  const [period, activity] =
    upstream.health === "failing" && upstream.last_minute.retries === 0
      ? ["since start", upstream.total]
      : ["last minute", upstream.last_minute];
  card.className = upstream.health;
  fill(card, {
    ".health": upstream.health,
    ".name": upstream.name,
    ".summary": upstream.summary,
    ".breaker": breakerText(upstream),
    ".scopes": scopesText(upstream.breakers),
    ".tokens": shown(tokens, () => `${Math.floor(tokens)} of ${burst}`),
    ".ratio": ratio === null ? "" : `a success earns ${ratio}`,
    ".success": shown(upstream.last_minute.success_rate, percent),
    ".fallbacks": fallbacks > 0 ? `${compact.format(fallbacks)} went to the fallback` : "",
    ".causes-label": `Retried, ${period}`,
    ".causes": countsText(activity.retry_reasons),
    ".grpc-calls": countsText(upstream.grpc_calls),
    ".load": `${upstream.active} / ${upstream.waiting}`,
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

function drawStop(item, stop, now) {
  const span = stop.last > stop.first ? ` over ${ago(stop.last - stop.first)}` : "";
  const code = stop.grpc ? `grpc-${stop.grpc}` : stop.status;
  const status = code ? `, status ${code}` : "";
  item.className = now - stop.last <= 60 ? "failing" : "";
  fill(item, {
    ".reason": stop.reason,
    ".name": stop.upstream,
    ".when": now - stop.last < 2 ? "now" : `${ago(now - stop.last)} ago`,
    ".extent": `${plural(stop.count, "request")}${span}${status}`,
    ".advice": stop.advice,
  });
}

function drawHeadline(tone, text) {
  select("#headline").className = `banner ${tone}`;
  fill(document, { "#headline": text, title: `${text} – retryd` });
}

function headlineOf(upstreams) {
  for (const health of ["failing", "strained"]) {
    const names = upstreams.filter((each) => each.health === health).map((each) => each.name);
    if (names.length > 0) {
      const more = names.length > 3 ? ` and ${names.length - 3} more` : "";
      const verb = names.length === 1 ? "is" : "are";
      return [health, `${names.slice(0, 3).join(", ")}${more} ${verb} ${health}`];
    }
  }
  return upstreams.some((each) => each.health === "ok")
    ? ["ok", "No upstream is in trouble"]
    : ["idle", "No requests in the last minute"];
}

function drawFleet(fleet) {
  const banner = select("#fleet");
  banner.hidden = fleet === null;
  if (fleet !== null) {
    banner.className = `banner ${fleet.connected ? "ok" : "strained"}`;
    fill(document, {
      "#fleet": fleet.connected
        ? `Fleet connected: budgets are shared by ${plural(fleet.size, "sidecar")}.`
        : "The fleet's Redis is away. Requests still flow; " +
          `this sidecar retries on its share, 1/${fleet.size} of each budget.`,
    });
  }
}

function drawStatus(status) {
  drawHeadline(...headlineOf(status.upstreams));
  drawFleet(status.fleet);
  const time = new Date().toLocaleTimeString();
  fill(document, { "#version": status.version, "#updated": `Updated ${time}` });
  select("#draining").hidden = status.ready;
  select("#no-stops").hidden = status.stops.length > 0;
  drawList(select("#upstreams"), "#upstream", status.upstreams, (card, upstream) =>
    drawUpstream(card, upstream, status)
  );
  drawList(select("#stops"), "#stop", status.stops, (item, stop) =>
    drawStop(item, stop, status.time)
  );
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
    drawHeadline("failing", "retryd is not answering. The figures below are out of date.");
  } else {
    drawStatus(status);
  }
}

poll();
