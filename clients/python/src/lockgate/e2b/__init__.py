"""E2B's HTTP API on top of a lockgate service, which `lockgate-e2b` serves. Needs the extra `e2b`."""
