"""Finding programs with little flash, within a limit on instructions."""
