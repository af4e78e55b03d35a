"""The summary and the profile: running states into which each old message is folded once."""
