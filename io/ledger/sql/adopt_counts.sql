SELECT added, corrected, held, unknown FROM adoption
