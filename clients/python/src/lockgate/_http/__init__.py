"""Calls over HTTP: `worker` says what to send when, `pool` and `channel` move it, `messages` translates."""
