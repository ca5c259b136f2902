"""The compiled loops that build, time and anneal schedules."""
