"""Interactive sessions on IPython's shell: under Jupyter, in a terminal, and over a file."""
