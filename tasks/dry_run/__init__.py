"""Forecasts what a suite's endpoints will be sent, by playing a sample of its histories."""
