// Shows one sample, with its twin, an agent's trajectory and the other systems' answers.

function sampleDetail(scope, sample, all) {
  const { job, benchmark, track, condition, twin_id } = sample;
  const twin = twin_id != null && findRow(all, { job, track, condition, sample_id: twin_id });
  const same = where(all, { benchmark, track, condition, sample_id: sample.sample_id });
  const row = (other) => [
    link(toSample(other), systemLabel(entryOf(scope, other))),
    quote(truncate(other.answer ?? "", 200)),
    outcomeLabel(other),
  ];
  const head = ["System", "Answer", "Outcome"];
  return [
    h("p", linkWith({ returns: true }, CLOSE_SAMPLE, "Back to the list")),
    grid(sampleCard(scope, sample, "Sample"), twin && sampleCard(scope, twin, "Its twin")),
    sample.trajectory != null && trajectorySection(JSON.parse(sample.trajectory)),
    section("Every system on this sample", table({ name: "Answers", head, row, records: same })),
  ];
}

function mlflowLink(id) {
  if (CATALOG.mlflow == null || id == null) return id;
  const href = `${CATALOG.mlflow}/${encodeURIComponent(id)}?workflowType=machine_learning`;
  return h("a", { href, target: "_blank", rel: "noopener" }, id);
}

function stageText(sample, hasStore) {
  if (stageOf(sample) !== "shown") return spaced(stageOf(sample));
  if (sample.in_window ?? (!hasStore && !sample.notes)) return "shown, in the window";
  return sample.notes && sample.in_window === false ? "shown, with the help of memory" : "shown";
}

function sampleCard(scope, sample, title) {
  const track = trackOfSample(scope, sample);
  const quoted = (text) => text != null && h("pre", text);
  const options = sample.options?.map((option, index) => {
    const score = sample.option_scores?.[index];
    return score == null ? option : `${option}  (log p = ${score.toFixed(2)})`;
  });
  const metrics = sample.metric_names?.map((name, index) => {
    const value = sample.metric_values[index];
    return `${metricName(name)}: ${value == null ? "left out" : percent(value)}`;
  });
  const place = compact([
    sample.distance != null && distanceText(track, sample.distance),
    sample.true_distance != null && `${plural(sample.true_distance, "token")} after the evidence`,
    sample.position != null && `which starts at token ${count(sample.position)}`,
  ]);
  const asked = sample.tokens == null;
  const hasStore = sample.remembered != null || entryOf(scope, sample).external_bytes !== 0;
  const memory = (text) => (text ? quoted(text) : absent("nothing"));
  const fields = {
    System: systemLabel(entryOf(scope, sample)),
    Track: [track.name, ...conditionAndKind(sample)].join(", "),
    Distance: place.join(", "),
    Evidence: sample.evidence && quoted(sample.evidence),
    "Window held": sample.window_held != null && [
      memory(sample.window_held),
      sample.window_held.includes("[…]") && small("Only its two ends are recorded."),
    ],
    "Memory held": sample.remembered != null && memory(sample.remembered),
    "Memory returned": asked && (sample.notes || hasStore ? memory(sample.notes) : absent("it has no store")),
    Question: quoted(sample.question),
    Options: quoted(options?.join("\n")),
    Answer: quoted(sample.answer),
    Expected: quoted(sample.expected),
    "Also right": quoted(sample.alternatives?.join("\n")),
    Outcome: [
      outcomeLabel(sample),
      sample.failure && small(`${capitalise(causeOf(sample.failure).meaning)}.`),
    ],
    Detail: sample.detail,
    "Evidence stage": asked && stageText(sample, hasStore),
    "With only the evidence": sample.oracle_correct != null && (sample.oracle_correct ? "right" : "wrong"),
    Steps: sample.steps != null && count(sample.steps),
    Metrics: metrics?.join("; "),
    Scorer: sample.scorer,
    "Official protocol": sample.protocol,
    Deviations: sample.deviations?.join("; "),
    "Judge’s reply": quoted(sample.judge_reply),
    "Offline scorer": sample.offline_correct != null && (sample.offline_correct ? "right" : "wrong"),
    Sample: sample.sample_id,
    "MLflow run": mlflowLink(sample.mlflow_run_id),
  };
  const filled = Object.entries(fields).filter(([, value]) => value);
  const list = filled.map(([name, value]) => [h("dt", name), h("dd", value)]);
  return h("article", h("h2", title), h("dl", list));
}

function trajectorySection(steps) {
  const decision = ({ action, text, reason }) => {
    const parts = [h("b", action), text && ` ${text}`, reason && small(reason)];
    return h(action === "rejected" ? "li.wrong" : "li", parts);
  };
  const effect = (step) => {
    if (step.right_unaided == null) return null;
    if (step.right === step.right_unaided) return small(`${step.right ? "right" : "wrong"} without it too`);
    return small(step.right ? "it helped" : "it harmed");
  };
  const row = (step, index) => [
    [String(index + 1), step.mark && small(step.mark)],
    quote(step.request),
    step.memory.length > 0 && h("ul.quote", step.memory.map(decision)),
    step.notes && [quote(step.notes), effect(step)],
    [quote(step.action), !step.right && h("small.wrong", "not the right call")],
    step.result != null && quote(step.result),
  ];
  const head = ["Step", "User", "Memory’s decisions", "Shown to the actor", "Actor", "Tool"];
  return section(
    "Trajectory",
    helpText("The decisions are those since the step before. The actor sees none of them, only the notes."),
    table({ name: "Trajectory", head, row, records: steps }),
  );
}
