// The sections of the report.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const { evaluation, traces, parts, sensor_errors: sensorErrors } = run.findings;
const { last_value: lastValue, seasonal_mean: seasonalMean } = evaluation.baselines;
const contenders = [
  { name: run.model, colour: "var(--model)", scores: evaluation },
  { name: "Last value", colour: "var(--first)", scores: lastValue },
  { name: "Seasonal mean", colour: "var(--second)", scores: seasonalMean },
];

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clock = (time) => time.slice(0, 16).replace("T", " ");
const span = (times) => (times ? `, ${clock(times[0])} to ${clock(times[1])}` : "");
const percent = (number) => (number == null ? "–" : `${number.toFixed(1)}%`);
const say = (id, ...content) => byId(id).replaceChildren(...content);
const aside = (text) => html("p", { class: "aside" }, text);

function duration(steps) {
  if (!run.interval) return counted(steps, "step");
  const seconds = steps * run.interval;
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([length]) => seconds % length === 0);
  return `${seconds / length} ${unit}`;
}

function choose(id, options, chosen, draw) {
  const select = byId(id);
  for (const [value, text] of options) select.append(html("option", { value }, text));
  select.value = chosen;
  select.onchange = draw;
}

function summary() {
  document.title = `${run.model} forecasts for ${counted(run.ids.length, "sensor")}`;
  say("title", document.title);
  const windows = counted(evaluation.windows, "window");
  say("subtitle", `Up to ${duration(evaluation.per_step.length)} ahead. Scored on ${windows} of the ${evaluation.part} part${span(evaluation.span)}.`);
  const card = ([name, value, note]) => html("div", {}, html("span", { class: "aside" }, name), html("b", {}, value), html("span", { class: "aside" }, note));
  const beside = (metric, format) =>
    [metric.toUpperCase(), format(evaluation[metric]), `last value ${format(lastValue[metric])}, seasonal ${format(seasonalMean[metric])}`];
  const coverage = ["Within the 90% intervals", percent(evaluation.coverage && 100 * evaluation.coverage), "of the readings"];
  say("figures", ...[beside("mae", figure), beside("rmse", figure), beside("mape", percent), coverage].map(card));
  const defeats = run.winners.map(([name, metrics]) => `The ${name} baseline beats ${run.model} on ${metrics}.`);
  const verdict = evaluation.observed ? defeats.join(" ") || `${run.model} beats both baselines.` : "Every reading of this part is missing.";
  say("verdict", verdict, run.settings.refit ? " These scores are from before the refit." : "");
  byId("verdict").classList.toggle("beaten", defeats.length > 0 || !evaluation.observed);
  say("footer", `Made by greenwave ${run.version}.`);
}

function trace() {
  const sensor = Number(byId("sensor").value), host = byId("trace"), truth = traces.truth[sensor];
  const [values, ...band] = traces.ahead[byId("ahead").value].map((table) => table[sensor]);
  const labels = traces.times?.map(clock) ?? truth.map((_, step) => `step ${traces.first_step + step}`);
  const days = labels.map((label, step) => [step, label.slice(0, 10)]).filter(([step, day]) => step > 0 && !labels[step - 1].startsWith(day));
  const ticks = traces.times && days.length > 1 && days.length < host.clientWidth / 90 ? days : undefined;
  const name = evaluation.coverage == null ? "Forecast" : "Forecast, with its 90% interval";
  const series = [{ name: "Truth", colour: "var(--faint)", values: truth }, { name, colour: "var(--model)", values, band }];
  chart(host, { labels, series, ticks });
  circles.forEach((circle, node) => circle.classList.toggle("chosen", node === sensor));
}

function showSensor(sensor) {
  byId("sensor").value = sensor;
  trace();
  byId("trace").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function horizon() {
  const metric = byId("metric").value;
  const series = contenders.map(({ name, colour, scores }) => ({ name, colour, values: scores.per_step.map((step) => step[metric]) }));
  chart(byId("horizon"), { labels: evaluation.per_step.map((_, step) => duration(step + 1)), series, fromZero: true });
}

function errorBars() {
  const bars = (values) => ({ series: [{ name: "MAE", colour: "var(--model)", values, bars: true }], fromZero: true });
  const pick = (place) => showSensor(ranking[place]);
  chart(byId("sensors"), { labels: ranking.map((node) => run.ids[node]), ...bars(ranking.map((node) => sensorErrors[node])), pick });
  say("worst", `Highest: ${ranking.slice(0, 5).map((node) => `${run.ids[node]} (${figure(sensorErrors[node])})`).join(", ")}.`);
  if (!run.findings.hour_errors) return say("hours", aside("The readings have no times."));
  chart(byId("hours"), { labels: range(24).map((hour) => `${hour}:00`), ...bars(run.findings.hour_errors) });
}

function learning() {
  if (!run.epochs.length) return say("learning", aside("These weights were not trained here."));
  const curve = (name, colour, value) => ({ name: `${name} ${run.settings.loss.toUpperCase()}`, colour, values: run.epochs.map(value) });
  const series = [
    curve("Training", "var(--faint)", (epoch) => (epoch.refit ? null : epoch.train_loss)),
    curve("Validation", "var(--model)", (epoch) => epoch.validation_loss),
    curve("Refit", "var(--second)", (epoch) => (epoch.refit ? epoch.train_loss : null)),
  ];
  chart(byId("learning"), { labels: run.epochs.map((epoch) => `${epoch.number}`), series: series.filter(({ values }) => runs(values).length) });
  byId("learning").append(aside(`By epoch. The weights of epoch ${run.epochs.findLast((epoch) => epoch.best)?.number} are scored.`));
}

function scoreTable() {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const line = (label, of) => {
    const [model, ...baselines] = contenders.map(({ scores }) => of(scores));
    return row("td", [label, figure(model.mae), figure(model.rmse), percent(model.mape), ...baselines.map(({ mae }) => figure(mae))]);
  };
  const steps = evaluation.per_step.map((_, step) => line(duration(step + 1), (scores) => scores.per_step[step]));
  const head = row("th", ["Ahead", "MAE", "RMSE", "MAPE", "Last value MAE", "Seasonal MAE"]);
  say("scores", html("table", {}, head, steps, line("All", (scores) => scores)));
}

function attention() {
  const { attention: maps, attention_time: time } = run.findings;
  if (!maps.length) return say("attention-note", `${run.model} has no attention.`);
  const sensorCount = 1 + extent(maps.filter((map) => !map.steps).flatMap((map) => map.cells.map(([row]) => row)))[1];
  const ids = run.ids.slice(0, sensorCount), cut = ids.length < run.ids.length ? ` The first ${ids.length} sensors are shown.` : "";
  const when = time ? `, from ${clock(time)}` : "";
  say("attention-note", `In the last window${when}. Each row attends to the columns; the first target is step 1.${cut}`);
  const draw = ({ layer, steps, cells }) => {
    const [rows, columns] = steps?.map((side) => side.map((step) => `step ${step}`)) ?? [ids, ids];
    return heatMap(`${layer}, over ${steps ? "time" : "sensors"}`, rows, columns, cells);
  };
  say("attention", ...maps.map(draw));
}

function facts() {
  const list = (id, pairs) => say(id, ...pairs.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, `${value}`)]));
  const part = (name, { steps, span: times }, share) => [name, `${percent(100 * share)}: ${counted(steps.end - steps.start, "step")}${span(times)}`];
  const zeros = run.zeros === "missing" ? "Zeros count as missing." : "Zeros are real and are scored, except in MAPE.";
  list("data-facts", [
    ["Network", `${counted(run.ids.length, "sensor")}, ${counted(run.links.length, "link")}, ${counted(run.channels.length, "channel")}`],
    ["Window", `${counted(run.history, "step")} in, ${evaluation.per_step.length} out${run.interval ? `, of ${duration(1)} each` : ""}`],
    part("Training", parts.train, run.split[0]),
    part("Validation", parts.validation, run.split[1]),
    part("Test", parts.test, run.split[2]),
    ["Mask", `Missing readings are never scored. ${zeros}`],
    ["Last value", "Repeats each sensor's latest reading."],
    ["Seasonal mean", "Each sensor's training mean at that time of week, or of day if training is shorter than two weeks."],
  ]);
  const { architecture, echoes, ...training } = run.settings;
  const periods = [...new Set(echoes.map(({ days }) => counted(days, "day")))].join(" and ");
  const all = { parameters: run.parameters.toLocaleString("en"), ...training, periodic_inputs: periods || null, ...Object.values(architecture)[0] };
  list("settings", Object.entries(all).map(([name, value]) => [name.replaceAll("_", " "), value ?? "none"]));
}

function charts() {
  for (const draw of [trace, horizon, errorBars, learning]) draw();
}

const ranking = range(run.ids.length).sort((a, b) => (sensorErrors[b] ?? -1) - (sensorErrors[a] ?? -1));
const scored = ranking.filter((node) => sensorErrors[node] != null);
const circles = drawNetwork(byId("network"), run.ids, run.links, sensorErrors, showSensor);
const aheads = Object.keys(traces.ahead);
// It opens on a sensor of middling error: neither a showpiece nor a broken one.
choose("sensor", run.ids.map((id, node) => [node, id]), scored[scored.length >> 1] ?? 0, trace);
choose("ahead", aheads.map((steps) => [steps, duration(Number(steps))]), aheads.at(-1), trace);
choose("metric", ["mae", "rmse", "mape"].map((metric) => [metric, metric.toUpperCase()]), "mae", horizon);
for (const draw of [summary, scoreTable, attention, facts, charts]) draw();
addEventListener("resize", charts);
