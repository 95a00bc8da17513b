"""The tools of BFCL's conversations: the release's simulators, memory and the web."""
