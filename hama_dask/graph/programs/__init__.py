"""Graph algorithms as programs that every peer runs, written against ``operators`` alone."""
