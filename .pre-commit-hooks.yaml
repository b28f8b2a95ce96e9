# For https://pre-commit.com. See docs/check.md.
- id: lockgate
  name: lockgate
  description: Applies lockgate's rules to Python scripts, notebooks and Markdown. Needs lockgate on PATH.
  language: system
  entry: lockgate check
  args: ["--"]
  types_or: [python, jupyter, markdown]
  require_serial: true
