"""Text formats: delimited tables, edge lists and Matrix Market."""
