"""Races einloom against its peers. Run `python -m bench --help` from the repository root."""
