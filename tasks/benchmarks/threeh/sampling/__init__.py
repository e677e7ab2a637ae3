"""Draws the items of each condition, each with its counterfactual twin."""
