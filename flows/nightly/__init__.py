"""A suite on a schedule: measure afresh, compare with the baseline, and speak up only about bad news."""
