"""Our solves beside the best open solvers, on systems that other tools assembled."""
