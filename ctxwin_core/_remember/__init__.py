"""Anchors and recall: what comes back into the window from the messages that left it."""
