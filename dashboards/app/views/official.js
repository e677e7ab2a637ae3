// Shows the `comparability` view: a track's official score, and whether it is like the published ones.

function officialScores(track) {
  const [{ protocol, metric }] = track.comparability;
  const tenths = (share) => (100 * share).toFixed(1); // published scores have three digits
  const score = (row) =>
    row.value == null
      ? absent("no score")
      : [h("b", `${tenths(row.value)}%`), ` [${tenths(row.low)}, ${tenths(row.high)}]`];
  const row = (record) => [
    systemLabel(findRow(track.entries, { system: record.system })),
    [link(samplesOf(record), score(record)), small(countText(record))],
    record.comparable ? "yes" : badTag("no"),
    record.comparable ? absent("none") : record.deviations.map((text) => h("div", text)),
  ];
  const head = ["System", capitalise(metricName(metric, track)), "Comparable", "Deviations"];
  return [
    helpText(
      `Whether each score can be set beside those published for ${protocol}.`,
      metric !== "accuracy" &&
        " The ranking and the verdict go by accuracy, which its authors do not report.",
    ),
    table({ name: `${track.name} official scores`, head, row, records: track.comparability }),
  ];
}
