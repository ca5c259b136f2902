"""The benchmark. Run it by hand on an idle machine: `python -m bench --help`."""
