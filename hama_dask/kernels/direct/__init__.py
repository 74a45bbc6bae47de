"""The fronts of the multifrontal method, and the solves with what they leave."""
