"""The flows. They only put the steps in order."""
