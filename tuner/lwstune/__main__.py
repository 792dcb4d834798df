"""`python -m lwstune`."""

from lwstune.cli.main import main

main()
