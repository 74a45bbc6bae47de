"""The same values in another form: other blocks, dense or sparse, in memory or in scratch."""
