"""The views `trends` and `cost_trends`: `totals` and `costs`, with what it takes to follow them over runs.

series        equal in the runs that asked the same questions, and for a score had the same scorer
reused        whether every job behind the row was reused, so that the run measured nothing of it
reused_jobs   how many were
measured_in   the newest run that ran one of them, or null if that run has been deleted
"""

from memhorizon.analysis.views.ranking import MATCH
from memhorizon.core.conditions import MAIN

_MATCH = ", ".join(MATCH)
_ORIGIN = """bool_and(reused) AS reused, count(*) FILTER (reused) AS reused_jobs,
    arg_max(measured_in, measured_at) AS measured_in"""
_QUESTIONS = "sum(DISTINCT hash(data)) AS questions_hash"
# A run reuses the newest result under a job's key. JavaScript's numbers could not hold a whole hash.
TREND_VIEWS = f"""
CREATE VIEW stored.origins AS
    WITH dated AS (SELECT j.*, started_ms FROM stored.jobs j JOIN stored.runs USING (run)),
    measured AS (
        SELECT DISTINCT job_key, run, started_ms FROM dated WHERE NOT reused AND questions IS NOT NULL
    )
    SELECT j.*, if(reused, m.run, j.run) AS measured_in, if(reused, m.started_ms, j.started_ms) AS measured_at
    FROM dated j ASOF LEFT JOIN measured m ON j.job_key = m.job_key AND j.started_ms >= m.started_ms;
CREATE VIEW trends AS
    SELECT * EXCLUDE (questions_hash), (hash(questions_hash, scorer) % 1000000007)::BIGINT AS series
    FROM totals
    JOIN (SELECT {_MATCH}, system, track, {_ORIGIN}, {_QUESTIONS} FROM stored.origins
          WHERE condition IN {MAIN} GROUP BY ALL) USING ({_MATCH}, system, track);
CREATE VIEW cost_trends AS
    SELECT * EXCLUDE (questions_hash), (hash(questions_hash) % 1000000007)::BIGINT AS series
    FROM costs
    JOIN (SELECT {_MATCH}, system, {_ORIGIN}, {_QUESTIONS} FROM stored.origins GROUP BY ALL)
    USING ({_MATCH}, system);
"""
