// Words a track's stored ranking and paired tests. memhorizon/analysis/views/ decides both.

const pairOf = (track, system, other) => findRow(track.pairs, { system, other, distance: null });
const ranking = (track) => track.ranking.map((system) => findRow(track.totals, { system }));

// Says how the first of some ranked rows stands against the rest.
function leaderText(track, [first, ...rest]) {
  const pairs = rest.map((row) => pairOf(track, first.system, row.system));
  const versus = (pair) => `${shortName(pair.other, track.entries, 64)} (${differenceText(pair)})`;
  const phrases = {
    better: "It is ahead of",
    slight: `It is within ${percent(CATALOG.min_effect)} of`,
    same: "There is no detectable difference from",
    unconfirmed: "The samples are too few to confirm its gap to",
    worse: "On the questions that both answered, it is behind",
  };
  const sentences = Object.entries(phrases).map(([outcome, phrase]) => {
    const matching = pairs.filter((pair) => pair?.verdict === outcome);
    return matching.length > 0 && `${phrase} ${shortList(matching.map(versus))}.`;
  });
  const best = track.is_text ? "lowest" : "highest";
  const joint = rest[0]?.value === first.value ? "joint " : "";
  const most = rest.length ? `has the ${joint}${best}` : "is ranked alone, with";
  const lead = `${first.system} ${most} ${metricName(first.metric)}: ${estimateText(first)}.`;
  return compact([lead, sentences]).join(" ");
}

function trackFinding(track) {
  const rows = ranking(track);
  if (!rows.length) return null;
  const weak = findRow(horizonsOf(track), { headline: true, status: "not_measurable" });
  const limit =
    weak &&
    ` Even with the evidence in hand, the reader’s ${metricName(weak.metric)} is only ${finePercent(weak.ceiling)}.`;
  return listItem(link(toView(track.view), track.name), ". ", leaderText(track, rows), limit);
}

function failureSection(scope) {
  const findings = compact(charted(scope.systems).map((entry) => failureFinding(scope, entry)));
  return findings.length > 0 && section("Why answers are wrong", h("ul.findings", findings));
}

function failureFinding(scope, entry) {
  const wrong = where(scope.failures, { system: entry.system, correct: false });
  const ranked = scope.tracks.some((track) => track.ranking.includes(entry.system));
  if (!ranked || !wrong.length) return null;
  const counts = distinct(wrong, "failure").map((failure) => [failure, sumOfN(where(wrong, { failure }))]);
  const [failure, most] = counts.sort((a, b) => b[1] - a[1])[0];
  const target = toSamples({ system: entry.system, failure });
  const share = link(target, `${count(most)} of its ${plural(sumOfN(wrong), "wrong answer")}`);
  return listItem(systemLabel(entry), ": in ", share, `, ${causeOf(failure).meaning}.`);
}
