"""Parts, their exchange plan, the three supersteps and the two runners."""
